package sql

import "testing"

func TestHarmlessStatements(t *testing.T) {
	check(t, Analyze, `
all: -- ping => harmless

all: ; => harmless

all: SELECT 1; SELECT f() => harmless calls=f

all: EXPLAIN DELETE FROM t WHERE f() => harmless tables=t calls=f

lite: EXPLAIN QUERY PLAN SELECT 1 => harmless

pg my: EXPLAIN ANALYZE SELECT 1 => harmless

my: DESC t => harmless

my: SELECT a INTO @x, @y FROM t => harmless tables=t volatile=user variable

my: SELECT a FROM t INTO OUTFILE 'f' => harmless tables=t

pg: SELECT a INTO TEMP x FROM t => harmless tables=t calls=pg_catalog.event triggers effects=temporary

my lite: CREATE TEMPORARY TABLE x (a varchar(3), PRIMARY KEY (a)) => harmless effects=temporary

pg: CREATE TEMPORARY TABLE x (a varchar(3), PRIMARY KEY (a)) => harmless calls=pg_catalog.event triggers effects=temporary

my lite: CREATE TEMPORARY TABLE IF NOT EXISTS x AS SELECT f() FROM t => harmless tables=t calls=f effects=temporary

pg: CREATE TEMP TABLE x AS WITH d AS (DELETE FROM t RETURNING 1) TABLE d => write tables=t calls=pg_catalog.event triggers targets=t:D effects=temporary

my: DROP TEMPORARY TABLE x => harmless effects=temporary

pg: COPY t TO STDOUT => harmless tables=t

my: DO f(), g() => harmless calls=f,g

my: SHOW TABLES WHERE f() => harmless calls=f

my: SHOW WARNINGS => harmless effects=recalls

my: HANDLER t READ FIRST => harmless

pg: DECLARE c CURSOR WITH HOLD FOR SELECT f() => harmless calls=f

pg: FETCH 10 FROM c => harmless effects=settings,naming,temporary

pg: PREPARE p AS DELETE FROM t; LISTEN c; NOTIFY c; LOCK t; VACUUM (FULL) t; SHOW all => harmless

pg lite: ANALYZE => harmless

my: ANALYZE TABLE t => harmless tx=unclear

my: LOCK TABLES t WRITE => harmless tx=unclear effects=locks

my: UNLOCK TABLES => harmless tx=unclear effects=unlocks

lite: PRAGMA main.table_info(t); PRAGMA user_version; VACUUM INTO 'f' => harmless
`)
}

func TestUnknownStatements(t *testing.T) {
	check(t, Analyze, `
pg lite: CREATE TABLE t (a int); ALTER TABLE t ADD b int; DROP TABLE t => unknown

my: CREATE TABLE t (a int) => unknown tx=unclear

pg lite: DROP TABLE t; COMMIT => unknown tx=unclear

all: get_user => unknown tx=unclear

all: select => unknown tx=unclear

all: SELECT 'open => unknown tx=unclear

all: SELECT (1 => unknown tx=unclear

all: SELECT 1) => unknown tx=unclear

all: SELECT (1; DELETE FROM t) => unknown tx=unclear

all: SELECT 1 /* open => unknown tx=unclear

all: SELECT 1 INSERT INTO t VALUES (1) => unknown tx=unclear

all: DELETE FROM WHERE => unknown tx=unclear

pg: SELECT 1 INTO t => unknown

pg: SELECT 1 INTO temp FROM t => unknown

pg: DO $$ BEGIN END $$ => unknown tx=unclear

pg: EXECUTE p => unknown

pg: EXPLAIN ANALYZE EXECUTE p => unknown tx=unclear

pg: COMMIT PREPARED 'x' => unknown tx=unclear

pg: COPY t FROM PROGRAM 'x' => unknown tx=unclear

pg: CREATE TEMP TABLE x () INHERITS (t) => unknown tx=unclear

pg: CREATE TEMP TABLE x AS EXECUTE p => unknown tx=unclear

my: SET sql_mode = 'NO_BACKSLASH_ESCAPES'; DO '\'; DELETE FROM t; -- ' => unknown tx=unclear

my: EXECUTE IMMEDIATE 'x' => unknown tx=unclear

my: BEGIN NOT ATOMIC DELETE FROM t; END => unknown tx=unclear

my: XA COMMIT 'x' => unknown tx=unclear

my: SET @a = 1, GLOBAL b = 2 => unknown tx=unclear

my: SET @@persist.b = 2 => unknown tx=unclear

my: SET PASSWORD = 'x' => unknown tx=unclear

my: SET DEFAULT ROLE r => unknown tx=unclear

my: SELECT {fn now()} => unknown tx=unclear

lite: PRAGMA writable_schema = 1 => unknown

lite: PRAGMA locking_mode = EXCLUSIVE => unknown

lite: EXPLAIN PRAGMA foreign_keys = 1 => unknown tx=unclear

lite: VACUUM => unknown
`)
}

func TestTransactionControl(t *testing.T) {
	check(t, Analyze, `
all: begin => harmless tx=begin

pg my: START TRANSACTION; => harmless tx=begin

lite: BEGIN IMMEDIATE TRANSACTION => harmless tx=begin

pg: BEGIN ISOLATION LEVEL SERIALIZABLE => harmless tx=unclear

my: START TRANSACTION READ ONLY => harmless tx=unclear

all: COMMIT => harmless tx=commit

pg lite: END TRANSACTION => harmless tx=commit

pg my: COMMIT AND CHAIN => harmless tx=unclear

all: ROLLBACK => harmless tx=rollback

pg my: SAVEPOINT a; ROLLBACK WORK TO SAVEPOINT a; RELEASE SAVEPOINT a => harmless

lite: RELEASE a => harmless tx=unclear

all: BEGIN; DELETE FROM t; COMMIT => write tables=t targets=t:D tx=unclear

pg: PREPARE TRANSACTION 'x' => harmless tx=unclear

my: XA START 'x' => harmless tx=unclear

pg: SET TRANSACTION READ ONLY => harmless tx=unclear

my: SET TRANSACTION READ ONLY, ISOLATION LEVEL SERIALIZABLE => harmless tx=unclear effects=nexttx

my: SET @@transaction_isolation = 1 => harmless tx=unclear effects=settings,nexttx volatile=system variable

my: SET SESSION TRANSACTION READ ONLY => harmless tx=unclear effects=settings

my: SET autocommit = 1 => harmless tx=unclear effects=settings
`)
}

func TestSettings(t *testing.T) {
	check(t, Analyze, `
pg: SET TIME ZONE 'UTC' => harmless effects=settings

pg: SET app.role = 1 => harmless effects=settings

pg: SET LOCAL "search_path" TO a, b => harmless effects=settings,naming,local

pg: SET LOCAL a.b = 1; SET c.d = 2 => harmless effects=settings

pg: SET local.a = 1 => harmless effects=settings

pg: SET SESSION AUTHORIZATION u => harmless effects=settings,naming

pg: RESET ALL => harmless effects=settings,naming

pg: DISCARD ALL => harmless effects=settings,naming,temporary

pg: SET CONSTRAINTS ALL DEFERRED => harmless

my: SET @a = f() => harmless calls=f volatile=user variable

my: SET time_zone = '+00:00' => harmless effects=settings

my: SET a = (1), SESSION SQL_MODE = '' => harmless effects=settings,naming

my: SET NAMES utf8mb4; SET time_zone = 'UTC' => harmless effects=settings,naming

my: USE s => harmless effects=settings,naming

my: USE s; DELETE FROM t => write tables=t targets=t:D effects=settings,naming

lite: PRAGMA foreign_keys = ON; PRAGMA busy_timeout(5) => harmless effects=settings,naming

lite: ATTACH DATABASE 'f' AS s => harmless effects=settings,naming
`)
}
