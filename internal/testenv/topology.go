package testenv

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Topology is how Redis servers are arranged.
type Topology string

// The topologies. Each is also the end of its URL's scheme.
const (
	Standalone Topology = ""
	Sentinel   Topology = "+sentinel" // a primary, a replica and one Sentinel
	Cluster    Topology = "+cluster"  // two shards, each with a replica
)

// RedisUser and RedisPassword are the application's account in a secure deployment.
const (
	RedisUser     = "app"
	RedisPassword = "app-secret"
)

const (
	adminPassword = "admin-secret"
	masterName    = "main"
	clusterSlots  = 16384
)

// RedisLayout describes a [Deployment].
type RedisLayout struct {
	Topology Topology
	Valkey   bool
	// Secure servers speak only TLS and want a login. RedisUser may run nothing until [Deployment.Permit].
	Secure bool
}

// Deployment is a private set of Redis servers. It fails over only when told to, however busy the machine is.
type Deployment struct {
	// Primaries has one node for each shard, and Replicas the replica of each, if it has one.
	Primaries, Replicas []*RedisNode

	t        testing.TB
	layout   RedisLayout
	sentinel *RedisNode
}

// RedisNode is one server of a [Deployment].
type RedisNode struct {
	*Process
	Admin *redis.Client // may run any command

	busPort string
}

// StartDeployment starts the servers and waits until they have found each other.
func StartDeployment(t testing.TB, layout RedisLayout) *Deployment {
	t.Helper()
	d := &Deployment{t: t, layout: layout}
	switch layout.Topology {
	case Standalone:
		d.Primaries = []*RedisNode{d.startData()}
	case Sentinel:
		d.startSentinel()
	case Cluster:
		d.startCluster()
	}
	for _, replica := range d.Replicas {
		d.await(replica, "master_link_status:up", "INFO", "replication")
	}
	return d
}

// URL returns the value of cache_redis.
func (d *Deployment) URL() string {
	u, query := url.URL{Scheme: "redis", Host: d.Primaries[0].Addr}, url.Values{}
	if d.layout.Secure {
		u.Scheme, u.User = "rediss", url.UserPassword(RedisUser, RedisPassword)
	}
	switch d.layout.Topology {
	case Sentinel:
		u.Host = d.sentinel.Addr
		query.Set("master_name", masterName)
		if d.layout.Secure {
			query.Set("username", RedisUser)
			query.Set("password", RedisPassword)
		}
	case Cluster:
		query.Set("addr", d.Primaries[1].Addr)
	}
	u.Scheme, u.RawQuery = u.Scheme+string(d.layout.Topology), query.Encode()
	return u.String()
}

// Permit adds ACL rules to [RedisUser] on every server that holds data.
func (d *Deployment) Permit(rules ...string) {
	d.t.Helper()
	for _, nodes := range [][]*RedisNode{d.Primaries, d.Replicas} {
		for _, node := range nodes {
			if err := node.Admin.ACLSetUser(context.Background(), RedisUser, rules...).Err(); err != nil {
				d.t.Fatal(err)
			}
		}
	}
}

// Do runs a command as the administrator, and fails the test on an error.
func (n *RedisNode) Do(args ...any) *redis.Cmd {
	n.t.Helper()
	reply := n.Admin.Do(context.Background(), args...)
	if err := reply.Err(); err != nil {
		n.t.Fatalf("%v: %v", args, err)
	}
	return reply
}

// await repeats a command until its reply holds the text.
func (d *Deployment) await(n *RedisNode, text string, args ...any) {
	d.t.Helper()
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(20 * time.Millisecond) {
		reply, err := n.Admin.Do(context.Background(), args...).Result()
		if err == nil && strings.Contains(fmt.Sprint(reply), text) {
			return
		}
		if time.Now().After(deadline) {
			d.t.Fatalf("%v: got %v, %v, want %q\n%s", args, reply, err, text, n.Log())
		}
	}
}

func (d *Deployment) startData(settings ...string) *RedisNode {
	d.t.Helper()
	settings = append(settings, `save ""`, "repl-diskless-sync-delay 0")
	if d.layout.Secure {
		settings = append(settings, "masterauth "+adminPassword, "user "+RedisUser+" on >"+RedisPassword)
	}
	return d.startNode(settings)
}

func (d *Deployment) startNode(settings []string, args ...string) *RedisNode {
	d.t.Helper()
	prog, portSettings := redisProgram, "port %s"
	if d.layout.Valkey {
		prog = valkeyProgram
	}
	admin := redis.Options{ReadTimeout: time.Minute, DialTimeout: time.Minute}
	if d.layout.Secure {
		c := loopbackCertificate(d.t)
		portSettings = "port 0\ntls-port %s"
		admin.TLSConfig = c.client
		admin.Password = adminPassword
		settings = append(settings, "tls-cert-file "+c.cert, "tls-key-file "+c.key, "tls-ca-cert-file "+c.cert,
			"tls-auth-clients no", "tls-replication yes", "tls-cluster yes", "requirepass "+adminPassword)
	}

	n := &RedisNode{Process: &Process{path: prog.find(d.t), quit: syscall.SIGKILL, ready: accepts}}
	err := n.start(nil, func() []string {
		lines := append([]string{"bind 127.0.0.1", fmt.Sprintf(portSettings, n.Port)}, settings...)
		var err error
		if d.layout.Topology == Cluster {
			_, n.busPort, err = freePort()
			lines = append(lines, "cluster-port "+n.busPort)
		}
		file := filepath.Join(n.Dir, "server.conf")
		if err == nil {
			err = os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
		}
		if err != nil {
			d.t.Fatal(err)
		}
		return append([]string{file}, args...)
	})
	private(d.t, n, err)
	admin.Addr = n.Addr
	n.Admin = redis.NewClient(&admin)
	d.t.Cleanup(func() { _ = n.Admin.Close() })
	return n
}

func (d *Deployment) startSentinel() {
	d.t.Helper()
	primary := d.startData()
	replica := d.startData("replicaof 127.0.0.1 " + primary.Port)
	d.Primaries, d.Replicas = []*RedisNode{primary}, []*RedisNode{replica}
	// Sentinel learns of replicas from the primary at once, and then only every ten seconds.
	d.await(primary, "state=online", "INFO", "replication")

	settings := []string{
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %s 1", masterName, primary.Port),
		fmt.Sprintf("sentinel down-after-milliseconds %s 600000", masterName),
	}
	if d.layout.Secure {
		settings = append(settings, fmt.Sprintf("sentinel auth-pass %s %s", masterName, adminPassword),
			"user "+RedisUser+" on >"+RedisPassword+" allchannels +@all")
	}
	d.sentinel = d.startNode(settings, "--sentinel")
	d.await(d.sentinel, replica.Port, "SENTINEL", "REPLICAS", masterName)
}

func (d *Deployment) startCluster() {
	d.t.Helper()
	const shards = 2
	var nodes []*RedisNode
	for i := range 2 * shards {
		n := d.startData("cluster-enabled yes", "cluster-node-timeout 600000", "cluster-allow-replica-migration no")
		n.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		if i < shards {
			n.Do("CLUSTER", "ADDSLOTSRANGE", i*clusterSlots/shards, (i+1)*clusterSlots/shards-1)
		}
		for _, other := range nodes {
			n.Do("CLUSTER", "MEET", "127.0.0.1", other.Port, other.busPort)
		}
		nodes = append(nodes, n)
	}
	d.Primaries, d.Replicas = nodes[:shards], nodes[shards:]
	for i, replica := range d.Replicas {
		d.await(replica, "OK", "CLUSTER", "REPLICATE", d.Primaries[i].id())
	}
	for _, n := range nodes {
		d.await(n, "cluster_state:ok", "CLUSTER", "INFO")
	}
}

func (n *RedisNode) id() any { return n.Do("CLUSTER", "MYID").Val() }
