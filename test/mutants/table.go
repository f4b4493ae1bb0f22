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
		old:  "err = clock.SleepUntil(ctx, leasesEnd)", new: "err = ctx.Err()",
		pkg: "./test/linear", run: "TestThreeProcessesAreLinearizable/^(mariadb|postgres)$",
		output: "the history is not linearizable",
	},
	{
		name: "own-write-does-not-count-while-it-runs",
		file: "invalidate/view.go",
		old:  "count.running > 0 || openInLog", new: "count.running > 0 && count.logged == 0 || openInLog",
		pkg: "./invalidate", run: "TestAWriteInvalidatesWhatItTouchesAsSoonAsItIsOpen",
		output: "an entry is valid while a write to its row is open",
	},
	{
		name: "own-write-is-not-remembered",
		file: "invalidate/view.go",
		old:  "v.rememberClose(tag, moment{version: v.version})", new: "",
		pkg: "./test/linear", run: "TestThreeProcessesAreLinearizable/^(mariadb|postgres)$",
		output: "the history is not linearizable",
	},
	{
		name: "own-close-trusts-a-lost-open",
		file: "invalidate/view.go",
		old:  "v.isOwnWrite(r) && earlierOpen != nil", new: "v.isOwnWrite(r)",
		pkg: "./invalidate", run: "TestAnOwnCloseInvalidatesWhatWasAcceptedWhileItsOpenWasLost",
		output: "it outlives the close",
	},
	{
		name: "standing-open-needs-no-confirmation",
		file: "invalidate/standing.go",
		old:  "confirmed := now-t.logClock.sent <= shortGrace-tick", new: "confirmed := true",
		pkg: "./invalidate", run: "TestNoWriteReliesOnAStandingOpenThatIsNotConfirmed",
		output: "a write relies on a standing open although",
	},
	{
		name: "opens-never-expire",
		file: "invalidate/writeset.go",
		old:  "time.Duration(now-open.at) > openLife", new: "time.Duration(now-open.at) > 100*openLife",
		pkg: "./test/faults", run: "TestWriterKilledBetweenCommitAndClose",
		output: "timed out waiting until a read hits",
	},
	{
		name: "opens-expire-at-once",
		file: "invalidate/writeset.go",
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
		name: "standing-open-ignores-an-abandoned-write",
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
		// The decoder refuses a head that is behind the cursor, so the reader is cut off for good instead of stale.
		output: "timed out waiting until a read hits",
	},
	{
		name: "no-grace",
		file: "invalidate/watch.go",
		old:  "max(rep.graceEnds, rep.watch.from)", new: "rep.watch.from",
		pkg: "./test/faults", run: "TestLogLostWhileItsWriterIsCutOff",
		output: "the history is not linearizable",
	},
	{
		name: "lost-open-is-not-sent-again",
		file: "invalidate/writeset.go",
		old:  "if w.logged && t.view.opens[w.id] == nil {", new: "if false {",
		pkg: "./test/faults", run: "TestLogLostDuringALongWrite",
		output: "the history is not linearizable",
	},
	{
		name: "no-fence",
		file: "invalidate/write.go",
		old:  "pending, err := t.requireFences(t.fencesFor(w), began)", new: "if !w.logged {\nreturn 0, nil\n}\npending, err := t.requireFences(t.fencesFor(w), began)",
		pkg: "./test/faults", run: "TestCutOffWriterComesAndGoes$",
		output: "the history is not linearizable",
	},
	{
		name: "no-fence-wait",
		file: "invalidate/fence.go",
		old:  " && now >= f.raisedAt+fenceWait", new: "",
		pkg: "./test/faults", run: "TestCutOffWriterComesAndGoes$",
		output: "the history is not linearizable",
	},
	{
		name: "no-gap-rule",
		file: "invalidate/watch.go",
		old:  "gap := latest >= w.watch.until", new: "gap := false",
		pkg: "./test/faults", run: "TestCutOffWriterComesAndGoesWhileTheReaderIsFrozen",
		output: "the history is not linearizable",
	},
	{
		name: "no-owner-lock",
		file: "invalidate/log_local.go",
		old:  "if err == nil && !owned {", new: "if err == nil && !owned && false {",
		pkg: "./test/faults", run: "TestThreeProcessesWithoutRedis",
		output: "the history is not linearizable",
	},
	{
		name: "old-catalog-is-not-widened",
		file: "invalidate/writeset.go",
		old:  "outdated := t.view.altering || w.change.Generation != t.Generation()", new: "outdated := false",
		pkg: "./test/faults", run: "TestWriterWithAnOldCatalog",
		output: "the history is not linearizable",
	},
	{
		name: "open-is-not-widened-by-ddl",
		file: "invalidate/view.go",
		old:  "predatesSchema := open.position < v.floors[slotSchema].position", new: "predatesSchema := false",
		pkg: "./test/faults", run: "TestSchemaChangesWhileAWriteIsOnItsWay",
		output: "the history is not linearizable",
	},
}
