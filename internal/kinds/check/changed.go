package check

import (
	"cmp"
	"reflect"
	"strings"
)

// Changed names the fields in which two structs differ, as in "dnsPolicy, volumes", for an error
// that is reported on the struct as a whole. It returns "" if they are the [Same].
func Changed[T any](value, old *T) string {
	if Same(value, old) {
		return ""
	}
	var names []string
	before := reflect.ValueOf(old).Elem()
	for member, now := range reflect.ValueOf(value).Elem().Fields() {
		if !Same(now.Interface(), before.FieldByIndex(member.Index).Interface()) {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			names = append(names, cmp.Or(name, member.Name))
		}
	}
	return strings.Join(names, ", ")
}
