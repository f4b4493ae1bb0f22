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

func recipe(fx *fixture) {
	primary, replica, err := openPair(fx.Context(), fx.user.Cached, fx.user.With(fx.params...), fx.pair.OnReplica(fx.user).With(fx.params...))
	fx.check(err)
	defer primary.Close()
	defer replica.Close()
	fx.warm(replica, price, 100)
	fx.exec(primary, "UPDATE item SET price = 101 WHERE id = 1")
	fx.pair.Resume(fx)
	fx.warm(replica, price, 101)
}
