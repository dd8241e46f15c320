package check

import (
	"slices"
	"testing"
)

func TestRunNamesEachFault(t *testing.T) {
	errs := Run(func(root Field) {
		for at, port := range Items(root.Child("spec", "ports"), []int32{80, 0}) {
			Port(at.Key("number"), port)
		}
		Labels(root.Child("selector"), map[string]string{"a": "not valid"})
	})
	if len(errs) != 2 || errs[0].Field != "spec.ports[1][number]" || errs[1].Field != "selector" {
		t.Errorf("got %v", errs)
	}
}

func TestValidObjectsBuildNoPaths(t *testing.T) {
	allocations := func(items int) float64 {
		ports := slices.Repeat([]int32{80}, items)
		return testing.AllocsPerRun(10, func() {
			Run(func(root Field) {
				for at, port := range Items(root.Child("ports"), ports) {
					Port(at.Child("port"), port)
				}
			})
		})
	}
	if few, many := allocations(1), allocations(1000); many > few {
		t.Errorf("one item costs %v allocations, and a thousand %v", few, many)
	}
}
