// Package rules tests the rules of pods, workloads and storage that a change to one field of a
// valid object cannot reach: rules across fields, sequences of updates, subresources, tables and
// deletion.
//
// Each file in testdata is a transcript. A line is a request, and the indented lines below it are
// upstream's answer, which proa must give too:
//
//	use RESOURCE OBJECT   create the object that the next lines are about
//	new PATCH             dry-run the creation of that manifest with a merge patch
//	try [SUB] PATCH       dry-run a strategic patch, of the object or of a subresource
//	set [SUB] PATCH       the same, for real
//	get SUB               read a subresource
//	table                 read the object as kubectl get does
//	delete [QUERY]        dry-run a delete
//
// An answer is the type and the path of each error, or the fields that changed. To add a case,
// write its request and let upstream answer:
//
//	go test -tags peers ./test/peers/rules -run Upstream -update
package rules
