package replica

import (
	"context"
	"database/sql"
	"errors"
)

// openPair is the recipe in docs/replicas.md.
func openPair(ctx context.Context, driver, primaryDSN, replicaDSN string) (primary, replica *sql.DB, err error) {
	if primary, err = sql.Open(driver, primaryDSN); err != nil {
		return nil, nil, err
	}
	// The replica's handle can find the primary's only once that has connected.
	if err = primary.PingContext(ctx); err == nil {
		replica, err = sql.Open(driver, replicaDSN)
	}
	if err != nil {
		return nil, nil, errors.Join(err, primary.Close())
	}
	return primary, replica, nil
}

func recipe(st *stage) {
	primary, replica, err := openPair(st.Context(), st.user.Cached, st.user.With(st.params...), st.pair.OnReplica(st.user).With(st.params...))
	st.check(err)
	defer primary.Close()
	defer replica.Close()
	st.warm(replica, price, 100)
	st.exec(primary, "UPDATE item SET price = 101 WHERE id = 1")
	st.pair.Resume(st)
	st.warm(replica, price, 101)
}
