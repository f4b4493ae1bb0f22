package testenv

import (
	"context"
	"slices"
)

// ShardOf returns the index of the primary that holds a key, which must exist.
func (d *Deployment) ShardOf(key string) int {
	d.t.Helper()
	shard := slices.IndexFunc(d.Primaries, func(n *RedisNode) bool { return n.Admin.Exists(context.Background(), key).Val() == 1 })
	if shard < 0 {
		d.t.Fatalf("no primary has %q", key)
	}
	return shard
}

// StopReplication keeps all further changes from a shard's replica, so that a failover loses them.
func (d *Deployment) StopReplication(shard int) {
	d.t.Helper()
	d.Replicas[shard].Do("CONFIG", "SET", "masterauth", "wrong")
	d.Replicas[shard].Do("CLIENT", "KILL", "TYPE", "master")
}

// FailOver kills a shard's primary, and returns once clients can learn that its replica has taken over.
func (d *Deployment) FailOver(shard int) {
	d.t.Helper()
	promoted := d.Replicas[shard]
	d.Primaries[shard].Kill()
	d.Primaries[shard] = promoted
	d.Replicas = slices.Delete(d.Replicas, shard, shard+1)
	if d.sentinel != nil {
		d.await(d.sentinel, "OK", "SENTINEL", "FAILOVER", masterName)
		d.await(d.sentinel, promoted.Port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", masterName)
		return
	}
	promoted.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	for _, n := range slices.Concat(d.Primaries, d.Replicas) {
		d.await(n, promoted.Port+"@"+promoted.busPort, "CLUSTER", "NODES")
	}
}

// Reshard moves the hash slot of a key to the Cluster's other shard. It calls midway while the key has moved
// but the slot has not, when clients are redirected with ASK.
func (d *Deployment) Reshard(key string, midway func()) {
	d.t.Helper()
	shard := d.ShardOf(key)
	from, to := d.Primaries[shard], d.Primaries[1-shard]
	slot := from.Do("CLUSTER", "KEYSLOT", key).Val()
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.id())
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.id())
	keys, _ := from.Do("CLUSTER", "GETKEYSINSLOT", slot, 1<<20).Val().([]any)
	migrate := []any{"MIGRATE", "127.0.0.1", to.Port, "", 0, startTimeout.Milliseconds()}
	if d.layout.Secure {
		migrate = append(migrate, "AUTH", adminPassword)
	}
	from.Do(slices.Concat(migrate, []any{"KEYS"}, keys)...)
	midway()
	to.Do("CLUSTER", "SETSLOT", slot, "NODE", to.id())
	from.Do("CLUSTER", "SETSLOT", slot, "NODE", to.id())
}
