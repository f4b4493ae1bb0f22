package cachedmysql

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestADatabaseHasOneOwner(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		user, elsewhere := db.NewUser(t), connect(t, db.Server.NewDatabase(t).DSN)
		for _, setting := range hostileSettings(db) {
			a, b := connect(t, user.With(setting)), connect(t, db.DSN)
			for range 2 {
				if !testenv.Must(a.Own(t.Context())) || testenv.Must(b.Own(t.Context())) || !testenv.Must(elsewhere.Own(t.Context())) {
					t.Fatalf("%s: the first connection of each database should own it", setting)
				}
			}
			if held := a.value(t, "RELEASE_ALL_LOCKS()"); held != "1" {
				t.Errorf("%s: the lock was held %s times", setting, held)
			}
			if !testenv.Must(b.Own(t.Context())) || b.Release(t.Context()) != nil {
				t.Fatalf("%s: the lock was not handed over", setting)
			}
		}
	})
}

func TestALockConnectionIsNotDroppedForIdling(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		l := connect(t, db.With("wait_timeout=5"))
		testenv.Must(l.Raised(t.Context()))
		if long := l.value(t, "@@wait_timeout > 86400"); long != "1" {
			t.Error("the user's wait_timeout still holds")
		}
	})
}

func TestAQueuedWriterKeepsTheFenceUp(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		ctx := t.Context()
		watcher, first := connect(t, db.DSN), connect(t, db.NewUser(t).DSN)
		elsewhere := db.Server.NewDatabase(t)
		second := connect(t, elsewhere.DSN)
		if err := second.Raise(ctx, ""); err != nil || testenv.Must(watcher.Raised(ctx)) {
			t.Fatalf("another database's fence counts here, or %v", err)
		}
		if err := first.Raise(ctx, ""); err != nil || !testenv.Must(watcher.Raised(ctx)) {
			t.Fatalf("the fence is not up: %v", err)
		}
		if err := second.Raise(ctx, db.Name); err != nil {
			t.Fatalf("raising a fence that is up: %v", err)
		}

		id := second.value(t, "CONNECTION_ID()")
		sum := sha256.Sum256([]byte(db.Name))
		fence := fmt.Sprintf("'cachedsql.fence.%x'", sum[:16]) // Every release must agree on this name.
		done := make(chan error)
		go func() {
			var err error
			for held := false; !held && err == nil; {
				if err = second.Raise(ctx, db.Name); err == nil {
					held = second.value(t, "IS_USED_LOCK("+fence+")") == id
				}
			}
			done <- err
		}()
		waitForState(t, watcher, id, "User lock")
		// Each now waits for the other's fence, which the server takes for a deadlock.
		if err := first.Raise(ctx, elsewhere.Name); err != nil {
			t.Errorf("raising crosswise: %v", err)
		}
		if err := first.Release(ctx); err != nil {
			t.Error(err)
		}
		if err := <-done; err != nil || !testenv.Must(watcher.Raised(ctx)) {
			t.Fatalf("the fence was not handed over: %v", err)
		}
		if err := second.Release(ctx); err != nil || testenv.Must(watcher.Raised(ctx)) {
			t.Fatalf("the fence stays up: %v", err)
		}
	})
}
