package engine

import (
	"database/sql/driver"
	"errors"
	"testing"
)

// cached returns two clients, once both tables have entries.
func cached(t *testing.T) (reader, writer client, server *fakeServer) {
	e, server := newEngine(t)
	reader, writer = connect(t, e), connect(t, e)
	reader.wantMiss(readItem, 0)
	reader.wantMiss(readShop, 0)
	server.received()
	return reader, writer, server
}

func TestAWriteIsOpenWhileItRuns(t *testing.T) {
	reader, writer, server := cached(t)
	writer.exec(writeItem, func() {
		reader.wantMiss(readItem, 0)
		server.commit()
		reader.wantMiss(readItem, 1)
		reader.wantHit(readShop, 0)
	})
	reader.wantMiss(readItem, 1)
	reader.wantHit(readItem, 1)
}

func TestATransactionInvalidatesAtItsCommit(t *testing.T) {
	reader, writer, server := cached(t)
	writer.begin(t.Context())
	writer.exec(writeItem)
	reader.wantHit(readItem, 0)
	writer.wantMiss(readItem, 0)
	writer.wantHit(readShop, 0)
	writer.must(writer.Commit(t.Context(), func() error {
		server.commit()
		reader.wantMiss(readItem, 1)
		return nil
	}, succeed))
	reader.wantMiss(readItem, 1)
	writer.wantHit(readItem, 1)
}

func TestARollbackInvalidatesNothing(t *testing.T) {
	_, writer, _ := cached(t)
	writer.begin(t.Context())
	writer.exec(writeItem)
	writer.must(writer.Rollback(succeed))
	writer.wantHit(readItem, 0)
}

func TestAWriteWhoseOutcomeIsUnknownStaysOpen(t *testing.T) {
	reader, writer, server := cached(t)
	err := writer.Write(t.Context(), Request{Text: writeItem}, func() error { return errLostReply })
	if !errors.Is(err, errLostReply) {
		t.Fatal(err)
	}
	reader.wantMiss(readItem, 0)
	server.commit()
	reader.wantMiss(readItem, 1)
	reader.wantHit(readShop, 0)
}

func TestALoanInvalidatesEverythingUntilTheNextUse(t *testing.T) {
	reader, writer, server := cached(t)
	writer.must(writer.Lend(t.Context()))
	reader.wantMiss(readShop, 0)
	server.commit()
	reader.wantMiss(readShop, 1)
	writer.IsValid()
	reader.wantMiss(readShop, 1)
	reader.wantHit(readShop, 1)
}

func TestTheServerSeesAQueryBeforeATransactionsModeChanges(t *testing.T) {
	const setMode = "SET TRANSACTION READ ONLY"
	_, c, server := cached(t)
	c.begin(t.Context())
	c.wantHit(readItem, 0)
	c.exec("SAVEPOINT a")
	c.exec(setMode)
	server.expect(t, "SAVEPOINT a", "SELECT 1", setMode)
}

func TestAClosedConnectionIsBad(t *testing.T) {
	c, _, server := cached(t)
	c.must(c.Close())
	_, readErr := c.Read(t.Context(), Request{Text: readItem}, nil)
	_, prepareErr := c.Prepare(t.Context(), readItem, nil)
	for _, err := range []error{readErr, prepareErr, c.Write(t.Context(), Request{Text: writeItem}, nil), c.Ping(t.Context()), c.Reset(t.Context())} {
		if !errors.Is(err, driver.ErrBadConn) || c.IsValid() {
			t.Errorf("got %v, and valid is %t", err, c.IsValid())
		}
	}
	server.expect(t)
}

func TestAClosedEngineRefusesNewUsersButNotOldOnes(t *testing.T) {
	reader, writer, server := cached(t)
	reader.must(reader.engine.Close())
	if _, err := reader.engine.Connect(t.Context(), server.NewTransport()); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
	reader.wantHit(readItem, 0)
	writer.exec(writeItem, server.commit)
	reader.wantMiss(readItem, 1)
}
