package differential

// rules is the grammar of the statements. Each line is one alternative, and may start with the servers that it
// is for. <name> stands for another rule, or for a table or value that generator.terminal supplies.
//
// Twin databases must not drift apart by themselves, so no result depends on the order in which rows are
// stored: lists have a total order, and a write to many rows gives the same end in any order.
var rules = map[string]string{
	"read": `
		SELECT <columns> FROM <table> WHERE <key>
		SELECT <columns> FROM <table> WHERE <key>
		SELECT <columns> FROM <table> WHERE <key> AND <filter> <order>
		SELECT <columns> FROM <table> WHERE <keys> <order>
		SELECT <columns> FROM <table> WHERE <lookup> <order>
		SELECT <columns> FROM <table> WHERE <lookup> <order> <limit>
		SELECT <columns> FROM <table> WHERE <lookup> AND <filter> <order>
		SELECT <columns> FROM <table> WHERE <filter> <order> <limit>
		SELECT <columns> FROM <table> WHERE <key> OR <lookup> AND <filter> <order>
		SELECT <columns> FROM <table> WHERE n BETWEEN 1 AND 2 AND <lookup> <order>
		SELECT <columns> FROM <table> <order>
		SELECT id, k FROM <t> WHERE k = 1 AND <filter> <order>
		SELECT id, k FROM <t> WHERE <lookup> <order>
		SELECT x.* FROM <t> AS x WHERE x.id = <id> ORDER BY x.id, x.k
		SELECT n AS id, k FROM <t> WHERE <lookup> ORDER BY 1, 2
		SELECT <aggregate> FROM <table>
		SELECT <aggregate> FROM <table> WHERE <where>
		SELECT n, COUNT(*) FROM <t> WHERE <where> GROUP BY n HAVING COUNT(*) > 0 ORDER BY n
		SELECT DISTINCT n FROM <t> WHERE <where> ORDER BY n
		SELECT id, k, SUM(n) OVER () FROM <t> WHERE <where> <order> <limit>
		SELECT EXISTS (SELECT 1 FROM <t> WHERE <where>)
		SELECT a.id, a.n, b.s FROM <t> a <join> <parent> b ON b.id = a.ref WHERE a.id = <id> ORDER BY a.id, a.k, b.id, b.k
		SELECT a.id, b.n FROM <t> a <join> <parent> b ON b.id = a.ref WHERE b.id = <ref> ORDER BY a.id, a.k, b.id, b.k
		SELECT a.s, b.s FROM <t> a <join> <t> b ON b.id = <id> WHERE a.id = <id> ORDER BY a.id, a.k, b.id, b.k
		SELECT a.id, b.id FROM <t> a <join> <other> b USING (n) ORDER BY a.id, a.k, b.id, b.k
		SELECT id, (SELECT <aggregate> FROM <other>) FROM <t> WHERE <key> <order>
		SELECT id, (SELECT COUNT(*) FROM <t> b WHERE b.n = <t>.n) FROM <t> WHERE <key> <order>
		SELECT <columns> FROM <t> WHERE n IN (SELECT n FROM <other> WHERE k = 1) <order>
		SELECT n FROM <t> WHERE <key> UNION ALL SELECT n FROM <t> WHERE <where> ORDER BY 1
		WITH <other> AS (SELECT n, k FROM <t> WHERE <where>) SELECT n FROM <other> ORDER BY n
		SELECT id, n FROM (SELECT id, k, k + n AS n FROM <t>) d WHERE n = <int> ORDER BY id, k
		SELECT <columns> FROM <t> WHERE <lookalike> <order>
		SELECT <columns> FROM <t> WHERE <lookalike> <order>
		SELECT id, k, s AS n FROM <t> WHERE <lookup> ORDER BY n, id, k <limit>
		SELECT a.id, a.k FROM <t> a LEFT JOIN <other> b ON b.n = a.n AND b.k = <small> WHERE b.id IS NULL AND a.n = <int> ORDER BY 1, 2
		SELECT a.id, a.k, b.id, b.k, b.n FROM <t> a <join> <parent> b ON b.id = a.ref AND b.n > 1 WHERE a.<lookup> ORDER BY 1, 2, 3, 4 <limit>
		SELECT a.id, a.k, b.id, b.k FROM <parent> b RIGHT JOIN <t> a ON b.id = a.ref AND a.id = <id> ORDER BY 1, 2, 3, 4
		SELECT a.id, a.k, b.n FROM <t> a, tally b WHERE b.id = a.n AND a.id = <id> ORDER BY 1, 2
		lite: SELECT rowid, n FROM <t> WHERE oid = <int> ORDER BY 1
		my: SELECT _rowid, n FROM <t> WHERE _rowid = <id> ORDER BY 1
		<parameter read>
		<parameter read>
		<sorted read>
		<sorted read>
		SELECT id, k, n FROM <view> ORDER BY id, k
		SELECT id, k, n FROM <view> WHERE n = <int> ORDER BY id, k
		lite: SELECT id, latest_id FROM note ORDER BY id
		lite: SELECT COUNT(*) FROM history
		SELECT n FROM tally WHERE id = <small>
		SELECT id, n FROM tally ORDER BY id
		my,pg: SELECT id, total() FROM tally WHERE id = 1
		my: SELECT id, n / 3, FROM_UNIXTIME(n), "s", s || 'x', 'a' = 'A' FROM <t> WHERE <where> <order>
		my: SELECT id, n FROM <t> WHERE <key> /*!50000 OR n = 1 */ <order>
		pg: SELECT id, to_timestamp(n)::text, (n / 3.0)::float8::text FROM <t> WHERE <where> <order>
		pg: SELECT to_json(<t>)::text FROM <t> WHERE <where> <order>
		pg: SELECT n FROM frozen ORDER BY n
		pg: SELECT id, n FROM <t>_a ORDER BY id, k`,
	// PostgreSQL types a parameter by its first use, and converts the value for the others.
	"parameter read": `
		SELECT id, k FROM <t> WHERE k <= <param> AND s = <param><as text> <order>
		SELECT id, k FROM <t> WHERE n = <param> AND u IN (<param><as text>, <text>) <order>
		SELECT id, k FROM <t> WHERE s = <param> AND u = <param> <order>
		SELECT id, k, n FROM <t> WHERE id = <param> AND n <> <param> <order>
		SELECT a.id, a.k FROM <t> a JOIN tally b ON b.id = <param> WHERE a.s = <param><as text> ORDER BY 1, 2
		pg: SELECT id, k, <param>::int FROM <t> WHERE s = <param>::text <order>
		pg: SELECT id, k FROM <t> WHERE EXISTS (SELECT 1 FROM tally LIMIT <param>) AND s = <param>::text <order>`,
	"parameter write": `
		UPDATE <t> SET s = <param> WHERE <key> AND k <= <param>
		UPDATE <t> SET s = <param> WHERE id = <param><rest>
		UPDATE <t> SET n = <param>, ref = <param> WHERE <key>
		UPDATE <t> SET n = <int> WHERE k <= <param> AND id = <param><as text><rest>
		DELETE FROM <t> WHERE n = <param> AND id = <param><as text><rest>
		pg: INSERT INTO <t> (id, n, s) VALUES (<id>, <param>::int, <param>::text)
		pg: INSERT INTO <t> (id, s) VALUES (<param>::uuid, <param>::text)
		pg: UPDATE <t> SET s = <param> WHERE <key> RETURNING k + <param>
		pg,lite: INSERT INTO <t> (id, n) VALUES (<id>, <param>) ON CONFLICT (<primary>) DO UPDATE SET s = <param>
		my: INSERT INTO <t> (id, n) VALUES (<id>, <param>) ON DUPLICATE KEY UPDATE s = <param>`,
	"as text": "pg: ::text\npg: ::varchar\nmy,lite: /* no cast */",
	// Each of these may sort by the first column of the result without naming the table's column.
	"sorted read": `
		SELECT n, id, k FROM <t> ORDER BY <position> <direction>, id, k <limit>
		SELECT n, id, k FROM <t> WHERE k = 1 ORDER BY <position> <direction>, id, k LIMIT 1
		SELECT n, id, k FROM <t> ORDER BY <position> <direction>, id, k LIMIT 1
		SELECT n AS <alias>, id, k FROM <t> WHERE k = 1 ORDER BY g <direction>, id, k LIMIT 1
		SELECT n AS <alias>, id, k FROM <t> ORDER BY g <direction>, id, k LIMIT 1
		SELECT n AS <alias>, COUNT(*) FROM <t> GROUP BY <position>, n ORDER BY 1, 2`,
	"position": `
		1
		(1)
		+1
		- -1
		<small>
		my,lite: TRUE
		my,lite: TRUE
		my,lite: '1'
		my,lite: 0x1
		my: 1.0
		lite: 1 COLLATE BINARY`,
	"alias":     "g\nG\nmy: ` g`\nmy: `\tg`\nmy: ' g'\npg,lite: \"g\"\npg,lite: \" g\"\nlite: 'g'",
	"direction": "ASC\nDESC\npg,lite: DESC NULLS LAST",
	"table": `
		<t>
		<t>
		my: ` + "`<t>`" + `
		pg: public."<t>"
		lite: main."<t>"`,
	"view":      "v0\nv1",
	"join":      "JOIN\nLEFT JOIN",
	"columns":   "*\n*\nid, k, n\nid, k, s, u\nid, k, g\nid, ref\nn\ns\nid, k, n + 1, LOWER(u)\nID, K, N",
	"aggregate": "COUNT(*)\nCOUNT(s)\nSUM(n)\nMAX(g)\nCOUNT(ref)",
	"order":     "ORDER BY id, k\nORDER BY id, k\nORDER BY id, k DESC\nORDER BY g, id, k\nORDER BY s DESC, id, k",
	"limit":     "LIMIT 1\nLIMIT <small>\nLIMIT 2 OFFSET 1",
	"where":     "<key>\n<keys>\n<lookup>\n<filter>",
	"key":       "id = <id><rest>\nid = <id><rest>\n<id> = id<rest>\n(id = <id>)<rest>",
	"keys": `
		id IN (<id>, <id>, <id>)
		id IN (<id>, <id>)<rest>
		(id, k) IN ((<id>, <small>), (<id>, <small>))
		pg: id = ANY(<ids>)`,
	"lookup": "n = <int>\nn IN (<int>, <int>)\ns = <text>\nu = <text>\nu IN (<text>, <text>)\nref = <ref>\ng = <int>\nk = <small>",
	// These come close to the shapes that earn row tags.
	"lookalike": `
		id = <id> IS NOT NULL
		(id = <id>) IS FALSE
		NOT id = <id> AND k = 1
		n = <int> + 1
		n = - <int> + 4
		k + n = <int>
		n = k
		n = <int> AND k = 1 OR k = 2
		CASE WHEN k = 1 AND id = <id> AND k = 1 THEN 0 ELSE 1 END = 1
		id IN (<id>, (SELECT ref FROM <t> WHERE k = 9))
		my,lite: n = <int> = 0
		my,lite: k BETWEEN 0 AND n = <int>
		my: id = <id> XOR k = 1
		my: id = <id> && k = 1 || k = 2
		my: u = CONVERT(<text> USING utf8mb4) COLLATE utf8mb4_general_ci
		lite: u = <text> COLLATE NOCASE
		pg: u::citext = <text>
		pg: id <> ALL(<ids>)`,
	"filter": `
		n > <int>
		s IS NULL
		ref IS NOT NULL
		s LIKE 'a%'
		NOT n = <int>
		(n = <int> OR s = <text>)
		n NOT IN (<int>, <int>)`,

	// A pair is a query, and the name of the rule for a write that tends to change its result.
	"pair": `
		SELECT id, k FROM <t> WHERE s = '2' <order> ;; parameter write
		pg: SELECT id, k FROM <t> WHERE s = '2' <order> ;; parameter write
		pg: SELECT id, k FROM <t> WHERE s = '2' <order> ;; parameter write
		<parameter read> ;; text write
		<sorted read> ;; number write
		my: <sorted read> ;; number write
		my,pg: SELECT id, k FROM <t> WHERE n = <digit> <order> ;; text write
		my,pg: SELECT id, k FROM <t> WHERE n = 2 <order> ;; narrow write
		lite: SELECT id, latest_id FROM note ORDER BY id ;; conflict write
		lite: SELECT id, latest_id FROM note ORDER BY id ;; conflict write
		lite: SELECT COUNT(*) FROM history ;; conflict write`,
	"number write": "UPDATE <t> SET n = 0 WHERE <keys>\nUPDATE <t> SET n = 6 WHERE <keys>",
	"text write":   "UPDATE <t> SET s = '2' WHERE <key>\nINSERT INTO <t> (id, s) VALUES (<id>, '2')",

	"write": `
		<insert>
		<insert>
		<insert>
		<insert> <returning>
		<upsert>
		<upsert>
		UPDATE <table> SET <set> WHERE <key>
		UPDATE <table> SET <set> WHERE <key>
		UPDATE <table> SET <set> WHERE <keys>
		UPDATE <table> SET <set> WHERE <where>
		UPDATE <table> SET <set> WHERE <key> OR <filter>
		UPDATE <table> SET u = <text> WHERE <key>
		UPDATE <table> SET n = <int>, s = <text>, u = <text>, ref = <ref> WHERE <key>
		UPDATE <table> SET id = <id> WHERE <key>
		UPDATE <table> SET k = <small> WHERE <key>
		UPDATE <table> SET id = <id>, n = <int> WHERE <key>
		UPDATE <t> SET <set> WHERE <lookalike>
		my: UPDATE <t> SET <set> WHERE <where> ORDER BY id, k LIMIT 1
		my: UPDATE <t> SET _rowid = <id> WHERE <key>
		lite: UPDATE <t> SET rowid = <int> WHERE <key>
		UPDATE <view> SET n = <int> WHERE k = <small>
		DELETE FROM <table> WHERE <key>
		DELETE FROM <table> WHERE <where>
		UPDATE tally SET n = <int> WHERE id = <small>
		<parameter write>
		<parameter write>
		lite: <conflict write>
		lite: <conflict write>
		<joined>
		<indirect>
		pg,lite: UPDATE <t> SET <set> WHERE <key> <returning>
		pg,lite,maria: DELETE FROM <t> WHERE <keys> <returning>`,
	// SQLite applies a statement's conflict policy to the statements in its triggers.
	"conflict write": `
		INSERT OR <policy> INTO <t> <rows>
		UPDATE OR <policy> <t> SET <set> WHERE <keys>
		UPDATE OR <policy> tally SET n = <int>
		INSERT OR <policy> INTO v0 VALUES (<id>, <small>, <int>)
		<refill>
		<refill>`,
	"policy": "REPLACE\nREPLACE\nREPLACE\nIGNORE\nFAIL\nABORT",
	"narrow write": `
		INSERT INTO <t> (id, n, s) VALUES (<id>, <int>, <text>)
		INSERT INTO <t> (id, k, n, u) VALUES (<id>, <small>, <int>, <text>)
		UPDATE <t> SET n = <int> WHERE <key>
		UPDATE <t> SET <set> WHERE <keys>`,
	"insert": `
		INSERT INTO <table> <rows>
		INSERT INTO <table> <rows>
		INSERT INTO <table> (id) VALUES (<id>)
		INSERT INTO <table> (n, s) VALUES (<int>, <text>)
		INSERT INTO <table> (s, id, n) VALUES (LOWER('A'), <id>, 1 + 1)
		INSERT INTO <t> (id, n) SELECT <id>, COUNT(*) FROM <other>
		my,pg: INSERT INTO <t> (id, n, s) VALUES (DEFAULT, DEFAULT, <text>)
		my,pg: INSERT INTO <t> VALUES (<id>, <small>, <int>, <text>, <text>, NULL, DEFAULT)
		lite: INSERT INTO <t> (rowid, id, n) VALUES (<int>, <id>, <int>)
		pg: INSERT INTO <t> (id, n) OVERRIDING USER VALUE VALUES (<id>, <int>)
		my: INSERT INTO <t> SET id = <id>, n = <int>`,
	"rows": "(id, k, n, s, u, ref) VALUES <row>\n(id, k, n, s, u, ref) VALUES <row>\n(id, k, n, s, u, ref) VALUES <row>, <row>",
	"row":  "(<id>, <small>, <int>, <text>, <text>, <ref>)\n(<id>, 1, <int>, <text>, NULL, NULL)",
	"upsert": `
		my,lite: REPLACE INTO <t> <rows>
		my: INSERT IGNORE INTO <t> <rows>
		my: INSERT INTO <t> <rows> ON DUPLICATE KEY UPDATE <set>
		my: INSERT INTO <t> <rows> ON DUPLICATE KEY UPDATE n = VALUES(n), id = VALUES(id)
		my: UPDATE IGNORE <t> SET n = <int>, u = <text> WHERE <key>
		pg,lite: INSERT INTO <t> <rows> ON CONFLICT DO NOTHING
		pg,lite: INSERT INTO <t> <rows> ON CONFLICT (<primary>) DO UPDATE SET n = excluded.n, s = excluded.s
		pg,lite: INSERT INTO <t> <rows> ON CONFLICT (u) DO UPDATE SET n = excluded.n
		pg: MERGE INTO <t> x USING tally y ON x.n = y.id WHEN MATCHED THEN UPDATE SET s = <text>
		lite: UPDATE OR REPLACE <t> SET u = <text> WHERE <key>
		lite: INSERT OR FAIL INTO <t> <rows>
		lite: INSERT OR ROLLBACK INTO <t> <rows>`,
	"set": `
		n = <int>
		n = (COALESCE(n, 0) + 1) % 4
		s = <text>
		ref = <ref>
		n = <int>, s = <text>
		my,pg: n = DEFAULT
		my,lite: n = <int>, n = <int>
		pg,lite: (n, s) = (<int>, <text>)`,
	"returning": "pg,lite,maria: RETURNING id, n\npg,lite,maria: RETURNING *\noracle: -- no RETURNING",
	"joined": `
		my: UPDATE <t> a JOIN <other> b ON a.k = b.k SET a.s = <text>, b.s = <text> WHERE a.id = <id>
		my: DELETE a FROM <t> a JOIN <other> b ON a.n = b.n WHERE a.id = <id>
		pg,lite: UPDATE <t> AS a SET s = <text> FROM <other> b WHERE a.n = b.n AND b.k = <small>
		pg: DELETE FROM <t> a USING <other> b WHERE a.n = b.n AND a.id = <id>
		pg: WITH gone AS (DELETE FROM <t> WHERE <key> RETURNING n) SELECT COUNT(*) FROM gone
		UPDATE <t> SET n = (SELECT MAX(id) FROM tally) WHERE <keys>`,
	"indirect": `
		my,pg: SELECT bump()
		my,pg: CALL renumber(<small>)
		my,pg: SELECT n FROM <t> WHERE <key> <order> FOR UPDATE
		pg: UPDATE <t>_a SET <set>
		pg: DO $$ BEGIN UPDATE <t> SET n = 3 WHERE k = 2; END $$
		pg,lite: UPDATE tally SET n = n + 1; UPDATE <t> SET n = 2 WHERE k = 2
		DELETE FROM missing`,

	"session": `
		my: SET sql_mode = <mode>
		my: SET time_zone = '+0<digit>:00'
		my: SET div_precision_increment = <digit>
		my: SET NAMES utf8mb4 COLLATE <collation>
		my: SET foreign_key_checks = <bit>
		my: SET SESSION TRANSACTION ISOLATION LEVEL <level>
		my: DROP TEMPORARY TABLE IF EXISTS tally
		pg: SET <scope> search_path = <path>
		pg: SET <scope> TIME ZONE <digit>
		pg: SET <scope> session_replication_role = <replication>
		pg: SELECT set_config('extra_float_digits', '-<digit>', <bit> = 1)
		pg: SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL <level>
		pg: RESET ALL
		pg: DISCARD TEMP
		lite: PRAGMA foreign_keys = <bit>
		lite: PRAGMA case_sensitive_like = <bit>
		lite: PRAGMA recursive_triggers = <bit>
		lite: DROP TABLE IF EXISTS temp.tally
		CREATE TEMPORARY TABLE tally (id INT PRIMARY KEY, n INT)`,
	"mode":        "''\nDEFAULT\n'ANSI_QUOTES'\n'PIPES_AS_CONCAT,NO_AUTO_VALUE_ON_ZERO'\n'PAD_CHAR_TO_FULL_LENGTH'\n'HIGH_NOT_PRECEDENCE'",
	"collation":   "utf8mb4_bin\nutf8mb4_general_ci",
	"scope":       "SESSION\nLOCAL",
	"path":        "public\nalt, public",
	"replication": "origin\nreplica",
	"level":       "READ COMMITTED\nREAD COMMITTED\nREPEATABLE READ\nREAD UNCOMMITTED",
	"bit":         "0\n1",
	"digit":       "1\n2\n3",

	"begin": `
		BEGIN
		my,pg: START TRANSACTION
		my: START TRANSACTION WITH CONSISTENT SNAPSHOT
		my: SET autocommit = 0
		my: SET TRANSACTION ISOLATION LEVEL <level> ;; BEGIN
		pg: BEGIN ISOLATION LEVEL <level>
		pg: BEGIN ;; SET TRANSACTION ISOLATION LEVEL <level>
		lite: SAVEPOINT a`,
	// The generator goes on treating the transaction as open after these, which is always safe.
	"within": `
		SAVEPOINT a
		SAVEPOINT a
		ROLLBACK TO SAVEPOINT a
		ROLLBACK TO SAVEPOINT a
		RELEASE SAVEPOINT a
		COMMIT
		BEGIN
		my,pg: COMMIT AND CHAIN
		my,pg: ROLLBACK AND CHAIN`,
	"end": "COMMIT\nCOMMIT\nROLLBACK",

	"ddl": `
		ALTER TABLE <t> ADD COLUMN extra INT DEFAULT <digit>
		ALTER TABLE <t> DROP COLUMN extra
		ALTER TABLE tally RENAME TO spare ;; CREATE TABLE tally (id INT PRIMARY KEY, n INT) ;; INSERT INTO tally VALUES (1, 7) ;; DROP TABLE tally ;; ALTER TABLE spare RENAME TO tally
		<trigger>
		<trigger>
		<row trigger>
		my,lite: DROP TRIGGER <t>_<event>
		pg: DROP TRIGGER <t>_<event> ON <t>
		my,pg: CREATE OR REPLACE VIEW v1 AS <upper view>
		lite: DROP VIEW v1 ;; CREATE VIEW v1 AS <upper view>
		my: DROP FUNCTION total ;; <total>
		pg: <total>
		my: TRUNCATE TABLE <t>
		my: LOCK TABLES <t> WRITE ;; UPDATE <t> SET <set> WHERE <key> ;; SELECT n FROM tally WHERE id = 1 ;; UNLOCK TABLES
		pg: TRUNCATE <t> CASCADE
		pg: CREATE OR REPLACE RULE counted AS ON DELETE TO <t> DO ALSO <action>
		pg: REFRESH MATERIALIZED VIEW frozen`,
	"upper view": `
		SELECT id, k, n FROM v0 WHERE n > <digit> - 2
		SELECT id, k, n FROM v0 WHERE n IN (SELECT n FROM <t>)`,
	"total": `
		my: CREATE FUNCTION total() RETURNS INT DETERMINISTIC RETURN (SELECT SUM(n) FROM <t>)
		pg: CREATE OR REPLACE FUNCTION total() RETURNS bigint LANGUAGE sql STABLE AS 'SELECT SUM(n) FROM <t>'`,
	"event": "insert\nupdate\ndelete\nrow",
	"trigger": `
		my,lite: CREATE TRIGGER <t>_insert AFTER INSERT ON <t> FOR EACH ROW BEGIN <action>; END
		my,lite: CREATE TRIGGER <t>_update AFTER UPDATE ON <t> FOR EACH ROW BEGIN <action>; END
		my,lite: CREATE TRIGGER <t>_delete AFTER DELETE ON <t> FOR EACH ROW BEGIN <action>; END
		pg: CREATE OR REPLACE FUNCTION <t>_act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN <action>; RETURN NULL; END $$ ;; <attach>`,
	// A row trigger changes the row being written or, on SQLite, makes a write that conflicts.
	"row trigger": `
		my: CREATE TRIGGER <t>_row BEFORE <change> ON <t> FOR EACH ROW BEGIN DECLARE x, escape INT DEFAULT 1; <body>; END
		pg: CREATE OR REPLACE FUNCTION <t>_set() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE x int; r ALIAS FOR <aliased>; BEGIN <body>; RETURN NEW; END $$ ;; CREATE TRIGGER <t>_row BEFORE <change> ON <t> FOR EACH ROW EXECUTE FUNCTION <t>_set()
		lite: CREATE TRIGGER <t>_row AFTER <change> ON <t> BEGIN UPDATE <t> SET n = 2 WHERE id = NEW.id AND n <> 2; END
		lite: CREATE TRIGGER <t>_row <timing> <change> ON <t> BEGIN <conflict>; END
		lite: CREATE TRIGGER <t>_row <timing> <change> ON <t> BEGIN <conflict>; END`,
	"aliased": "x\nx\nx\nx\nx\nNEW",
	"timing":  "BEFORE\nAFTER",
	"conflict": `
		INSERT OR IGNORE INTO latest VALUES (1 + NEW.k % 2, 1)
		UPDATE OR IGNORE latest SET id = 3 - id
		INSERT INTO latest VALUES (NEW.k + 1, 1)`,
	"body": `
		my: SET NEW.<assignment>
		pg: NEW.<assignment>
		my: SET x = CASE WHEN 1 THEN escape END, NEW.<assignment>
		my: IF NEW.k = 1 THEN SET x = NEW.k, new.<assignment>; END IF
		pg: IF NEW.k = 1 THEN new.<assignment>; ELSE x := NEW.k; END IF
		my: GET DIAGNOSTICS x = NUMBER; SET NEW.n = x + 2
		pg: PERFORM 1; GET DIAGNOSTICS x = ROW_COUNT, NEW.n = ROW_COUNT
		CALL set_two(NEW.n)
		CALL set_two((NEW.n))
		maria: IF sets_two(NEW.n) THEN SET x = 2; END IF
		maria: SET x = sets_two(+NEW.n)
		pg: SELECT 1, 2 INTO x, NEW.n
		pg: SHOW extra_float_digits INTO NEW.n
		pg: FOR NEW.n IN SELECT 2 LOOP END LOOP
		pg: NEW := jsonb_populate_record(NEW, '{"n": 2}')
		IF NEW.k = 1 AND ABS(NEW.n) > 1 THEN <action>; END IF`,
	"attach": `
		CREATE TRIGGER <t>_insert AFTER INSERT ON <t> FOR EACH ROW EXECUTE FUNCTION <t>_act()
		CREATE TRIGGER <t>_update AFTER UPDATE ON <t> EXECUTE FUNCTION <t>_act()
		CREATE CONSTRAINT TRIGGER <t>_delete AFTER DELETE ON <t> INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION <t>_act()`,
	"change":     "INSERT\nUPDATE",
	"assignment": "n = (COALESCE(NEW.n, 0) + 1) % 4\ns = UPPER(NEW.s)\nk = 2",
	"action":     "UPDATE tally SET n = n + 1 WHERE id = <digit>\nUPDATE tally SET n = n + 1",

	"text type": `
		VARCHAR(4)
		CHAR(4)
		my: VARCHAR(4) COLLATE utf8mb4_bin
		my: VARCHAR(4) CHARACTER SET latin1
		my: VARBINARY(4)
		maria: VARCHAR(4) COLLATE utf8mb4_nopad_bin
		oracle: VARCHAR(4) COLLATE utf8mb4_0900_bin
		pg,lite: TEXT
		pg: citext
		lite: TEXT COLLATE NOCASE
		lite: TEXT COLLATE RTRIM
		lite: NUMERIC`,
	"int type":  "INT\nINT\nBIGINT\nSMALLINT\nmy: TINYINT UNSIGNED\nlite: INTEGER",
	"auto type": "my: INT AUTO_INCREMENT\npg: INT GENERATED BY DEFAULT AS IDENTITY (START 4)\nlite: INTEGER",
	"uuid type": "pg,maria: UUID\nmy: CHAR(36)\nlite: TEXT",
	"n type":    "<int type>\n<int type> DEFAULT 2\n<int type> NOT NULL DEFAULT 1\nDECIMAL(4, 1) DEFAULT 1",
	"g type":    "INT DEFAULT 1\nINT GENERATED ALWAYS AS (n + 1) STORED\nmy,lite: INT GENERATED ALWAYS AS (n + 1) VIRTUAL",
	"unique":    "UNIQUE\nUNIQUE\nNULL\nlite: UNIQUE ON CONFLICT REPLACE",
	"referential": `
		ON DELETE CASCADE ON UPDATE CASCADE
		ON DELETE SET NULL ON UPDATE SET NULL
		ON DELETE CASCADE
		pg,lite: ON UPDATE CASCADE DEFERRABLE INITIALLY DEFERRED`,
	"extras": `
		my: CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN UPDATE tally SET n = n + 1 WHERE id = 1; RETURN 1; END ;; CREATE PROCEDURE renumber(x INT) UPDATE <t> SET n = x WHERE k = 1 ;; <total>
		pg: CREATE FUNCTION bump() RETURNS int LANGUAGE sql AS 'UPDATE tally SET n = n + 1 WHERE id = 1; SELECT 1' ;; CREATE PROCEDURE renumber(x int) LANGUAGE sql AS 'UPDATE <t> SET n = x WHERE k = 1' ;; <total> ;; CREATE MATERIALIZED VIEW frozen AS SELECT n FROM <t> ;; CREATE SCHEMA alt ;; CREATE TABLE alt.tally AS SELECT id, n + 50 AS n FROM tally
		lite: CREATE TRIGGER v0_update INSTEAD OF UPDATE ON v0 BEGIN <action>; END ;; CREATE TRIGGER v0_insert INSTEAD OF INSERT ON v0 BEGIN <conflict>; END`,
	// These are what the bodies of triggers use. On SQLite, note and history change only if a row of latest is
	// deleted, and only a REPLACE deletes one. The notes are refilled now and then.
	"trigger support": `
		maria: CREATE PROCEDURE set_two(OUT x INT) SET x = 2 ;; CREATE FUNCTION sets_two(OUT x INT) RETURNS INT DETERMINISTIC BEGIN SET x = 2; RETURN 1; END
		oracle: CREATE PROCEDURE set_two(OUT x INT) SET x = 2
		pg: CREATE PROCEDURE set_two(INOUT x anyelement) LANGUAGE plpgsql AS 'BEGIN x := 2; END'
		lite: <latest> ;; <note> ;; <history> ;; CREATE TRIGGER nested AFTER UPDATE ON tally BEGIN INSERT OR IGNORE INTO latest VALUES (<small literal>, 1); END
		lite: <latest> ;; <note> ;; <history>`,
	"small literal": "1\n2",
	"latest":        "CREATE TABLE latest (id INTEGER PRIMARY KEY, n INT) ;; INSERT INTO latest VALUES (1, 0), (2, 0)",
	"note":          "CREATE TABLE note (id INTEGER PRIMARY KEY, latest_id INT REFERENCES latest ON DELETE <on delete>) ;; <refill>",
	"history":       "CREATE TABLE history (id INT) ;; CREATE TRIGGER deleted AFTER DELETE ON latest BEGIN INSERT INTO history VALUES (OLD.id); END",
	"refill":        "REPLACE INTO note SELECT id, id FROM latest",
	"on delete":     "CASCADE\nSET NULL",
}
