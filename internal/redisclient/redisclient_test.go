package redisclient

import (
	"errors"
	"reflect"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

// The clients in these tests have no servers, and send no command.

func closing[C redis.UniversalClient](t *testing.T, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// This test fails if go-redis moves the field in which an AutoPipeliner keeps its client.
func TestTheRealClientIsFoundInsideWrappers(t *testing.T) {
	type embedding struct{ redis.UniversalClient }
	type byValue struct{ redis.Ring }
	pipelined := func(client redis.UniversalClient) redis.UniversalClient {
		return closing(t, testenv.Must(client.AutoPipeline()))
	}
	standalone := closing(t, redis.NewClient(&redis.Options{}))
	cluster := closing(t, redis.NewClusterClient(&redis.ClusterOptions{}))
	replicaReader := closing(t, redis.NewClusterClient(&redis.ClusterOptions{ReadOnly: true}))
	for name, c := range map[string]struct {
		client redis.UniversalClient
		want   error
	}{
		"none":                     {nil, nil},
		"standalone":               {standalone, nil},
		"pipelined standalone":     {pipelined(standalone), nil},
		"pipelined cluster":        {embedding{pipelined(cluster)}, nil},
		"pipelined replica reader": {pipelined(replicaReader), errReplicaReads},
		"embedded ring":            {&embedding{&redis.Ring{}}, errRing},
		"ring embedded by value":   {&byValue{}, errRing},
		"embedded MultiDBClient":   {embedding{&redis.MultiDBClient{}}, errMultiDB},
	} {
		if err := Check(c.client, ""); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestWhatCannotBeInspectedIsRefused(t *testing.T) {
	client := &redis.Client{}
	for name, err := range map[string]error{
		"the field is renamed":         checkPipeliner(reflect.ValueOf(struct{ inner *redis.Client }{client})),
		"the field holds another type": checkPipeliner(reflect.ValueOf(struct{ pipeliner struct{ inner *redis.Client } }{})),
		"the field is empty":           Check(&redis.AutoPipeliner{}, ""),
		"a new kind of client":         checkClient(reflect.ValueOf(&redis.Conn{})),
		"options out of reach":         checkClient(reflect.Zero(reflect.TypeFor[redis.ClusterClient]())),
	} {
		if !errors.Is(err, errUnknownClient) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestSpacesAndTheSchemesCaseDoNotMatter(t *testing.T) {
	for url, want := range map[string]error{
		" REDIS://127.0.0.1:1/2\n":                     nil,
		"Unix:///Run/Redis.sock ":                      nil,
		"Redis+Cluster://127.0.0.1:1":                  nil,
		"\tREDISS+SENTINEL://127.0.0.1?master_name=a ": nil,
		"REDIS+CLUSTER://127.0.0.1:1?read_only=true ":  errReplicaReads,
		"redis+ring://127.0.0.1:1":                     errMalformed,
		"redis":                                        errMalformed,
		" ":                                            errMalformed,
	} {
		if err := Check(nil, url); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", url, err, want)
		}
	}
	newClient := testenv.Must(Parse(" RedisS://User:PassWord@127.0.0.1:1/2 "))
	o := closing(t, newClient()).(*redis.Client).Options()
	if o.TLSConfig == nil || o.Username != "User" || o.Password != "PassWord" || o.DB != 2 {
		t.Errorf("got TLS %v, user %q, password %q, database %d", o.TLSConfig != nil, o.Username, o.Password, o.DB)
	}
}
