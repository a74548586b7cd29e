module github.com/qatkit/qatkit/tools

go 1.26.0

tool (
	github.com/qatkit/qatkit/tools/asmcheck
	github.com/qatkit/qatkit/tools/emulate
)
