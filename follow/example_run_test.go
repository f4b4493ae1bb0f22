package follow_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	"github.com/cachedsql/cachedsql/follow"
)

func ExampleRun() {
	const dsn = "postgres://follower@db/shop?cache_redis=redis://cache:6379"
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	err := follow.Run(ctx, "cachedpgx", dsn, follow.Options{}) // returns when ctx ends, or if it cannot start
	if err != nil {
		log.Print(err)
	}
}
