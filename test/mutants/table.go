package main

// mutant is a fault put into the source on purpose, and the test that must notice it.
type mutant struct {
	name     string
	file     string // from the module's root
	old, new string // old occurs exactly once
	pkg, run string // what go test is given
	output   string // what the failure must say, so that no other failure passes for it
}

var mutants = []mutant{
	{
		name: "writer-does-not-wait",
		file: "invalidate/write.go",
		old:  "err = clock.SleepUntil(ctx, clearAt)", new: "err = ctx.Err()",
		pkg: "./test/linear", run: "TestThreeProcessesAreLinearizable/^(mariadb|postgres)$",
		output: "the history is not linearizable",
	},
	{
		name: "own-write-does-not-count-while-it-runs",
		file: "invalidate/view.go",
		old:  "h.running > 0 || h.logged", new: "h.running > 0 && h.logged == 0 || h.logged",
		pkg: "./invalidate", run: "TestAWriteVoidsWhatItTouchesAsSoonAsItIsOpen",
		output: "an entry is valid while a write to its row is open",
	},
	{
		name: "own-write-leaves-no-mark",
		file: "invalidate/view.go",
		old:  "v.remember(tag, moment{version: v.version})", new: "",
		pkg: "./test/linear", run: "TestThreeProcessesAreLinearizable/^(mariadb|postgres)$",
		output: "the history is not linearizable",
	},
	{
		name: "own-close-trusts-a-lost-open",
		file: "invalidate/view.go",
		old:  "v.direct(r) && before != nil", new: "v.direct(r)",
		pkg: "./invalidate", run: "TestAnOwnCloseVoidsWhatWasAcceptedWhileItsOpenWasLost",
		output: "it outlives the close",
	},
	{
		name: "rider-needs-no-confirmation",
		file: "invalidate/standing.go",
		old:  " || now-t.anchor.sent > shortGrace-tick", new: "",
		pkg: "./invalidate", run: "TestNoWriteRidesOnAStandingOpenThatIsNotConfirmed",
		output: "a write rides although",
	},
	{
		name: "opens-never-expire",
		file: "invalidate/announce.go",
		old:  "time.Duration(now-open.at) > openLife", new: "time.Duration(now-open.at) > 100*openLife",
		pkg: "./test/faults", run: "TestWriterKilledBetweenCommitAndClose",
		output: "timed out waiting until a read hits",
	},
	{
		name: "opens-expire-at-once",
		file: "invalidate/announce.go",
		old:  "time.Duration(now-open.at) > openLife", new: "time.Duration(now-open.at) > time.Second",
		pkg: "./test/faults", run: "TestKilledWritersWriteCommitsLater",
		output: "the history is not linearizable",
	},
	{
		name: "abandoned-write-closes",
		file: "invalidate/write.go",
		old:  "open.expires = clock.Now() + openLife", new: "open.expires = clock.Now()",
		pkg: "./test/faults", run: "TestCancelledWriteCommitsLater",
		output: "the history is not linearizable",
	},
	{
		name: "abandoned-rider-lets-go",
		file: "invalidate/standing.go",
		old:  " && open.expires == 0 {", new: " {",
		pkg: "./test/faults", run: "TestCancelledWriteUnderAStandingOpen",
		output: "the history is not linearizable",
	},
	{
		name: "no-replication-id-check",
		file: "invalidate/exchange.lua",
		old:  " or lastServer ~= server", new: "",
		pkg: "./test/faults", run: "TestQuickRestartThatForgetsAWrite",
		output: "the history is not linearizable",
	},
	{
		name: "no-cursor-check",
		file: "invalidate/exchange.lua",
		old:  " or (seenEpoch == epoch and cursor > head)", new: "",
		pkg: "./test/faults", run: "TestLogRestoredFromADump",
		output: "the history is not linearizable",
	},
	{
		name: "no-grace",
		file: "invalidate/watch.go",
		old:  "max(rep.ready, rep.watch.from)", new: "rep.watch.from",
		pkg: "./test/faults", run: "TestLogLostWhileItsWriterIsCutOff",
		output: "the history is not linearizable",
	},
	{
		name: "lost-open-is-not-sent-again",
		file: "invalidate/announce.go",
		old:  "if v.opens[w.id] == nil {", new: "if false {",
		pkg: "./test/faults", run: "TestLogLostDuringALongWrite",
		output: "the history is not linearizable",
	},
	{
		name: "no-fence",
		file: "invalidate/write.go",
		old:  "schemas = append(schemas, \"\")", new: "return 0, nil",
		pkg: "./test/faults", run: "TestCutOffWriterComesAndGoes$",
		output: "the history is not linearizable",
	},
	{
		name: "no-fence-wait",
		file: "invalidate/fence.go",
		old:  " || now < f.since+fenceWait", new: "",
		pkg: "./test/faults", run: "TestCutOffWriterComesAndGoes$",
		output: "the history is not linearizable",
	},
	{
		name: "no-gap-rule",
		file: "invalidate/watch.go",
		old:  " || latest >= l.watch.until", new: "",
		pkg: "./test/faults", run: "TestCutOffWriterComesAndGoesWhileTheReaderIsFrozen",
		output: "the history is not linearizable",
	},
	{
		name: "no-owner-lock",
		file: "invalidate/local.go",
		old:  "if err == nil && !owned {", new: "if err == nil && !owned && false {",
		pkg: "./test/faults", run: "TestThreeProcessesWithoutRedis",
		output: "the history is not linearizable",
	},
	{
		name: "old-catalog-is-not-widened",
		file: "invalidate/announce.go",
		old:  "w.change.Reach, w.logged = AllRows, false", new: "continue",
		pkg: "./test/faults", run: "TestWriterWithAnOldCatalog",
		output: "the history is not linearizable",
	},
	{
		name: "open-is-not-widened-by-ddl",
		file: "invalidate/view.go",
		old:  " || open.position < v.floors[slotSchema].position", new: "",
		pkg: "./test/faults", run: "TestSchemaChangesWhileAWriteIsOnItsWay",
		output: "the history is not linearizable",
	},
}
