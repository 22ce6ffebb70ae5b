package records

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// This file knows the JSON of other stores, whose fields "key" and "value" look
// like ours but hold base64.
//
// etcdctl get -w json prints one response. It leaves out a value that is empty:
//
//	{"header":{...},"kvs":[{"key":"YQ==","create_revision":2,"mod_revision":2,"version":1,"value":"MQ=="}],"count":1}
//
// consul kv export prints an array, in which only the values are encoded. Consul's
// HTTP API adds ModifyIndex and other fields, and writes an empty value as null:
//
//	[{"key":"a","flags":0,"value":"MQ=="}]

var etcdResponseFields = []string{"header", "kvs", "more", "count"}

// bookkeeping lists the fields of each format that mean nothing in another store.
// They are passed over without a note.
var bookkeeping = map[Format][]string{
	JSONLines: {"version"},
	Etcd:      {"version", "create_revision", "mod_revision"},
	Consul:    {"CreateIndex", "ModifyIndex", "LockIndex"},
}

// isEtcdResponse recognises a response that has no array of keys.
func isEtcdResponse(o object) bool {
	other := func(f field) bool { return !slices.Contains(etcdResponseFields, f.name) }
	return bytes.HasPrefix(o.get("header"), []byte("{")) && !slices.ContainsFunc(o.fields, other)
}

// checkEtcdResponse looks at the fields around a response's keys.
func checkEtcdResponse(o object, note func(string)) error {
	kvs := 0
	for _, f := range o.fields {
		switch {
		case f.name == "kvs":
			if kvs++; kvs > 1 || string(f.value) != "[]" && string(f.value) != "null" {
				return faultAt(o.line, `an etcd response must have one array "kvs"`)
			}
		case f.name == "more" && string(f.value) == "true":
			note("etcd has more keys than this file holds, as after etcdctl get --limit")
		case !slices.Contains(etcdResponseFields, f.name):
			return faultAt(o.line, fmt.Sprintf("an etcd response has no field %.40q; for other JSON give --format jsonl", f.name))
		}
	}
	if kvs == 0 && !isZero(o.get("count")) {
		return faultAt(o.line, "the etcd response counts keys and holds none; run etcdctl get without --count-only")
	}
	return nil
}

// isZero reports whether a field is absent, or holds nothing.
func isZero(value []byte) bool {
	return slices.Contains([]string{"", "null", "0", `"0"`, `""`}, string(value))
}

// formatOf returns the format that o shows. It returns JSON if o could be Consul's
// or could hold its value as plain text.
func formatOf(o object) Format {
	switch {
	case o.get("create_revision") != nil && o.get("mod_revision") != nil:
		return Etcd
	case o.get("flags") == nil || o.get("key") == nil:
		return JSONLines
	case o.get("ModifyIndex") != nil:
		return Consul
	}
	var names []string
	for _, f := range o.fields {
		if name := strings.ToLower(f.name); name != "namespace" && name != "partition" {
			names = append(names, name)
		}
	}
	// A word such as "blue" is valid base64 too, but hardly any plain text is padded.
	value := o.get("value")
	padded := bytes.HasSuffix(value, []byte(`="`))
	switch {
	case !isBase64String(value), len(names) != 3 && !padded:
		return JSONLines
	case o.inArray && len(names) == 3 && (padded || slices.Equal(names, []string{"key", "flags", "value"})):
		return Consul
	}
	return JSON
}

func isBase64String(value []byte) bool {
	if !bytes.HasPrefix(value, []byte(`"`)) {
		return false
	}
	text, err := unquote(value)
	if err == nil {
		_, err = base64.StdEncoding.Strict().AppendDecode(nil, text)
	}
	return err == nil
}

// settleFormat returns the format of a file in which o follows objects of the format
// before, which is JSON if o is the first. A file must keep to one format.
func settleFormat(before Format, o object) (Format, error) {
	const remedy = "say what the file is with --format etcd, consul or jsonl"
	switch shown := formatOf(o); {
	case o.inKVs && shown != Etcd:
		return "", faultAt(o.line, `the record is in an array "kvs", but has no revisions as etcd's have; `+remedy)
	case before == JSON && shown == JSON:
		return "", faultAt(o.line, "the value may be plain text, or base64 as Consul writes it; "+remedy)
	case before == JSON:
		return shown, nil
	case before == shown, before == Consul && shown == JSON, before == JSONLines && shown == JSON:
		return before, nil
	case before == JSONLines && shown == Consul && o.get("ModifyIndex") == nil:
		return before, nil // Plain text, such as "blue", can happen to be valid base64.
	}
	return "", faultAt(o.line, fmt.Sprintf("the records before this one are in the format %s, and this one is not; if it is not damaged, %s", before, remedy))
}
