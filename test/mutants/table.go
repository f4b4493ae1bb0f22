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
		old:  "err = sleepUntil(ctx, clearAt)", new: "err = ctx.Err()",
		pkg: "./test/linear", run: "TestThreeProcessesAreLinearizable/^(mariadb|postgres)$",
		output: "the history is not linearizable",
	},
}
