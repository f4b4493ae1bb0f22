package sql

import "testing"

func TestCodeThatIsAQueryOrAnExpression(t *testing.T) {
	check(t, AnalyzeCode, `
pg: SELECT t.a, (f(t.b))::character varying(3) AS b FROM (s.t JOIN u ON ((t.a = u.a))); => read tables=s.t,u calls=f

my: select ´d´.´t´.´a´ AS ´a´ from (´d´.´t´ join ´d´.´u´ on((1 = 1))) => read tables=d.t,d.u

all: comment = f(1) => read calls=f

all: CASE WHEN a THEN f() ELSE 2 END => read calls=f

all: (a IN (SELECT 1 FROM t)) => read tables=t

my: if(a, replace(b, 1, 2), 3) => read

pg: RETURN (SELECT 1 FROM t) => read tables=t assigns=*

pg: BEGIN ATOMIC SELECT 1 FROM t; SELECT 2; END => read tables=t

pg: BEGIN ATOMIC DELETE FROM t; END => write tables=t targets=t:D

pg: SELECT 1 INTO t => unknown

pg lite: CREATE VIEW v (a) AS SELECT f() FROM t => read tables=t calls=f

pg: ;CREATE VIEW v AS SELECT 1 => unknown

pg: CREATE VIEW v AS SELECT 1; SELECT 1 => unknown tx=unclear

my: CREATE VIEW v AS SELECT 1 => unknown tx=unclear

pg: DROP TABLE t => unknown

pg: DECLARE c CURSOR FOR SELECT 1; DELETE FROM t => unknown tx=unclear

my: COMMIT AND CHAIN => read tx=unclear volatile=side effect
`)
}

func TestABodyThatCreatesAViewIsNotItsDefinition(t *testing.T) {
	check(t, AnalyzeBody, "pg: CREATE VIEW v AS SELECT 1 => unknown")
}

func TestProceduralCode(t *testing.T) {
	check(t, AnalyzeCode, `
pg: #variable_conflict use_column
<<top>> DECLARE n numeric(5, 2) := f(); r t%ROWTYPE; c CURSOR (k int) FOR SELECT 1 FROM u;
BEGIN
  SELECT a, b INTO STRICT n, r.b FROM v;
  IF CASE WHEN n > 0 THEN true END THEN PERFORM g() FROM w; ELSIF n < 0 THEN NULL; ELSE n = h(); END IF;
  FOR i IN REVERSE 10..1 LOOP EXIT top WHEN k(i); END LOOP;
  FOR r IN c(1) LOOP CONTINUE; END LOOP;
  CASE n WHEN 1, 2 THEN RAISE NOTICE '%', m(); END CASE;
  RETURN;
EXCEPTION WHEN others THEN RAISE;
END top => read tables=u,v,w calls=f,g,h,k,m volatile=text read as a time

pg: BEGIN FOR r IN DELETE FROM t RETURNING * LOOP WHILE a LOOP INSERT INTO u VALUES (1) RETURNING a INTO b; END LOOP; END LOOP; END => write tables=t,u targets=t:D,u:I

pg: BEGIN RETURN QUERY UPDATE t SET a = 1 RETURNING a; END => write tables=t targets=t:U assigns=*

pg: BEGIN EXECUTE 'x'; END => unknown

pg: BEGIN RETURN QUERY EXECUTE 'x'; END => unknown tx=unclear

pg: BEGIN FOR r IN EXECUTE 'x' LOOP END LOOP; END => unknown tx=unclear

pg: BEGIN OPEN c FOR EXECUTE 'x'; END => unknown tx=unclear

pg: BEGIN OPEN c FOR SELECT f(); END => read calls=f volatile=side effect

pg: BEGIN DELETE FROM t; COMMIT; END => write tables=t targets=t:D tx=unclear

pg: BEGIN SET LOCAL a.b = 1; END => read effects=settings,local volatile=side effect

pg: BEGIN SET search_path = s; DELETE FROM t; END => write tables=t targets=t:D effects=settings,naming

my: top: BEGIN
  DECLARE a, b DECIMAL(5, 2) DEFAULT f();
  DECLARE c CURSOR FOR SELECT 1 FROM t;
  DECLARE CONTINUE HANDLER FOR NOT FOUND, SQLSTATE VALUE '23000' SET a = 1;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN DELETE FROM u; RESIGNAL; END;
  OPEN c;
  l: LOOP FETCH NEXT FROM c INTO a, b; IF (a) THEN LEAVE l; ELSEIF b THEN ITERATE l; END IF; END LOOP l;
  REPEAT SET b = g(); UNTIL h() END REPEAT;
  WHILE a DO SELECT 1 INTO b FROM v; END WHILE;
  SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'x';
END => write tables=t,u,v calls=f,g,h targets=u:D

my: RETURN (SELECT 1 FROM t) => read tables=t

my: BEGIN SET time_zone = 'UTC'; END => read effects=settings

my: BEGIN PREPARE s FROM 'x'; EXECUTE s; END => unknown tx=unclear

my: BEGIN frobnicate t; END => unknown tx=unclear
`)
}

func TestTriggerCode(t *testing.T) {
	check(t, AnalyzeCode, `
pg: BEGIN NEW.updated_at = now(); RETURN NEW; END => read calls=now assigns=updated_at

pg: BEGIN new."A"[1] := NEW.z; SELECT 1, 2 INTO x, NEW.b; f.new.c := 1; RETURN NULL; END => read assigns=a,b,c

pg: BEGIN NEW := OLD; RETURN NEW; END => read assigns=*

pg: BEGIN RETURN OLD; END => read assigns=*

pg: DECLARE n ALIAS FOR new; BEGIN n.a := 1; RETURN NEW; END => read assigns=* volatile=text read as a time

pg: BEGIN FOR NEW.a IN SELECT 1 FROM new LOOP END LOOP; RETURN NEW; END => read assigns=a

pg my: BEGIN CALL p(1, NEW.a); END => write calls=p assigns=a procedure=yes

my: SET NEW.updated_at = now(), ´NEW´.´B´ = NEW.c + 1 => read calls=now assigns=updated_at,b

my: SET NEW.a = f(NEW.b) => read calls=f assigns=a passes=b

my: INSERT INTO log VALUES (f(NEW.a)) => write tables=log calls=f targets=log:I passes=a

my: BEGIN IF f(+(NEW.a)) AND NEW.b = 1 THEN SET @x = NEW.c, NEW.d=-1; END IF; END => read calls=f assigns=d passes=a volatile=user variable

pg: BEGIN SHOW a INTO STRICT x, NEW.a; CALL p(b => (NEW.b)::int); <<l>> NEW.c := 1; END => write calls=p assigns=a,b,c procedure=yes

pg: BEGIN IF NEW.a = 1 OR NEW IS DISTINCT FROM OLD THEN INSERT INTO log VALUES (NEW.b, NEW.c, to_json(NEW)); END IF; RETURN NEW; END => write tables=log calls=to_json targets=log:I

lite: CREATE TRIGGER begin AFTER UPDATE OF a ON t FOR EACH ROW WHEN f(new.a) BEGIN
  SELECT RAISE(ABORT, 'x') WHERE CASE WHEN 1 THEN 1 END; UPDATE u SET a = new.a;
END => write tables=u calls=f targets=u:U

pg: CREATE TRIGGER x BEFORE INSERT OR UPDATE ON s.t FOR EACH ROW WHEN (g(new.a)) EXECUTE FUNCTION s.f('a') => read calls=g,s.f

pg: CREATE RULE r AS ON DELETE TO t WHERE f(old.a) DO INSTEAD (UPDATE u SET a = 1; DELETE FROM v;); => write tables=u,v calls=f targets=u:U,v:D

pg: CREATE RULE r AS ON INSERT TO t DO INSTEAD NOTHING; => read
`)
}

func TestIntoEndsNoClauseOfPLpgSQL(t *testing.T) {
	check(t, AnalyzeBody, `
pg: BEGIN WITH c AS (SELECT 1) INTO x UPDATE t SET a = 1 RETURNING a; END => write tables=t targets=t:U

pg: BEGIN SELECT a FROM t INTO x JOIN u ON true, v; END => read tables=t,u,v

pg: BEGIN INSERT INTO t VALUES (1) ON CONFLICT (a) DO INTO x UPDATE SET b = 1 RETURNING a; END => write tables=t targets=t:IU

pg: BEGIN INSERT INTO t VALUES (1); UPDATE u SET a = 1; END => write tables=t,u targets=t:I,u:U

pg: BEGIN SELECT a FROM INTO x t, u; END => read tables=t,u

pg: BEGIN DELETE FROM t INTO x USING u RETURNING a; END => write tables=t,u targets=t:D
`)
}
