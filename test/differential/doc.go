// Package differential sends the same requests to upstream's apiserver and to ours, and compares
// what they answer, store and tell watchers. The mechanical cases are made from the objects in
// testdata/rich, as TestChangingOneFieldAtATime says. The written ones run without controllers.
//
// Each line of testdata/*.txt is a case, which runs in a namespace of its own. Its steps are
// separated by " | ", and have the form
//
//	VERB KIND[:NAME][/SUBRESOURCE][?QUERY] [PATH] [YAML]
//
// KIND is a key of testdata/kinds.yaml, which holds a valid object of each. The verbs are:
//
//	create, apply           send that object, with the YAML merged into it at PATH
//	replace                 the same by PUT
//	put                     GET the object, merge the YAML into it at PATH, and PUT it
//	merge, strategic, json  PATCH with the YAML as that type of patch
//	only                    apply the YAML alone
//	post, delete, clear     POST, DELETE, or DELETE the collection, with the YAML as the body
//	get, list, table, meta  read, the last two as a Table and as metadata
//	METHOD                  in capitals: send the rest of the step as it is, after its media type
//
// +KIND is short for "create KIND", and $ns stands for the namespace. A case that is known to
// differ ends in " ## " and the reason, which docs/compatibility.md must give too.
//
// The cases of testdata/admission compare messages and warnings too. admission_test.go gives their form.
package differential
