// Command cachedsql inspects and invalidates the cache of an application that uses a cachedsql driver.
//
//	cachedsql status --driver cachedpgx --dsn 'postgres://app@db/shop?cache_redis=redis://cache:6379'
//
// Run "cachedsql help" for the commands.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// A command is one subcommand.
type command struct {
	// operands follow the flags in the usage line. summary is one line, and help may be several.
	operands, summary, help, example string
	// endless is set if it runs until it is interrupted, and so has no --timeout.
	endless bool
	// flags declares the command's own flags. It is nil if there are none.
	flags func(*flag.FlagSet, *invocation)
	run   func(context.Context, *invocation) error
}

var commands = map[string]command{
	"doctor":     doctorCommand,
	"explain":    explainCommand,
	"follow":     followCommand,
	"invalidate": invalidateCommand,
	"status":     statusCommand,
}

// usageError is a mistake in the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	logging.Disable() // The commands report Redis's faults themselves.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitCode int) {
	if len(args) > 0 && slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]) {
		if len(args) == 1 {
			overview(stdout)
			return 0
		}
		args = []string{args[1], "--help"}
	}
	if len(args) == 0 || commands[args[0]].run == nil {
		fmt.Fprint(stderr, "cachedsql: the first argument must be a command\n\n")
		overview(stderr)
		return exitUsage
	}

	name := args[0]
	in := &invocation{stdout: stdout, stderr: stderr}
	err := commands[name].execute(ctx, name, args[1:], in)
	if err == nil {
		return 0
	}
	message := strings.TrimPrefix(err.Error(), "cachedsql: ")
	fmt.Fprintf(stderr, "cachedsql %s: %s\n", name, redact(message, append(args, in.dsn)...))
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "See cachedsql help %s.\n", name)
		return exitUsage
	}
	return exitFailure
}

// execute parses the command line into in, and runs the command or prints its help.
func (c command) execute(ctx context.Context, name string, args []string, in *invocation) (err error) {
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&in.driver, "driver", "", "`name` of the driver: cachedpgx, cachedmysql or cachedsqlite (default $CACHEDSQL_DRIVER)")
	flags.StringVar(&in.dsn, "dsn", "", "the application's `DSN`, cache_ parameters included (default $CACHEDSQL_DSN)")
	flags.BoolVar(&in.json, "json", false, "print JSON")
	var timeout time.Duration
	if !c.endless {
		flags.DurationVar(&timeout, "timeout", 30*time.Second, "give up after this `long`")
	}
	if c.flags != nil {
		c.flags(flags, in)
	}

	in.operands, err = parse(flags, args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(in.stdout, "Usage: %s\n\n%s\n\nFlags:\n", strings.TrimSpace("cachedsql "+name+" [flags] "+c.operands), c.help)
		flags.SetOutput(in.stdout)
		flags.PrintDefaults()
		fmt.Fprintf(in.stdout, "\nExample:\n  %s\n", c.example)
		return nil
	}
	if err != nil {
		return usageError(err.Error())
	}
	in.driver = cmp.Or(in.driver, os.Getenv("CACHEDSQL_DRIVER"))
	in.dsn = cmp.Or(in.dsn, os.Getenv("CACHEDSQL_DSN"))
	switch {
	case drivers[in.driver].connect == nil:
		return usageError("--driver or CACHEDSQL_DRIVER must be cachedpgx, cachedmysql or cachedsqlite")
	case in.dsn == "":
		return usageError("--dsn or CACHEDSQL_DSN must give the application's DSN")
	case c.operands == "" && len(in.operands) > 0:
		return usageError("it takes only flags")
	}
	if !c.endless {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err = c.run(ctx, in)
	if in.db != nil {
		_ = in.db.Close() // The command's outcome is already known.
	}
	return err
}

// parse lets flags follow operands, up to a "--".
func parse(flags *flag.FlagSet, args []string) (operands []string, err error) {
	var verbatim []string
	if end := slices.Index(args, "--"); end >= 0 {
		args, verbatim = args[:end], args[end+1:]
	}
	for {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		if flags.NArg() == 0 {
			return append(operands, verbatim...), nil
		}
		operands = append(operands, flags.Arg(0))
		args = flags.Args()[1:]
	}
}

func overview(w io.Writer) {
	fmt.Fprint(w, "Usage: cachedsql COMMAND --driver NAME --dsn DSN [--json] ...\n\nCommands:\n")
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		fmt.Fprintf(w, "  %-11s %s\n", name, commands[name].summary)
	}
	fmt.Fprint(w, "\nGive the DSN that the application uses. CACHEDSQL_DRIVER and CACHEDSQL_DSN stand in for the flags,\n"+
		"and keep passwords off the command line. \"cachedsql help COMMAND\" has more, with an example.\n")
}
