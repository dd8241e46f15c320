package podcontrol

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPacer(t *testing.T) {
	pacer, owner, now := NewPacer(), &metav1.ObjectMeta{UID: "a"}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var pauses []int
	for range 11 {
		if later := pacer.Admit(owner, "here", now); !later.IsZero() {
			t.Fatalf("refused at the time that it named, until %v", later)
		}
		next := pacer.Admit(owner, "here", now)
		pauses, now = append(pauses, int(next.Sub(now)/time.Second)), next
	}
	if want := []int{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300}; !slices.Equal(pauses, want) {
		t.Errorf("pauses of %v s, want %v", pauses, want)
	}
	early := now.Add(-time.Second)
	if !pacer.Admit(owner, "elsewhere", early).IsZero() {
		t.Error("one place holds back another")
	}
	if !pacer.Admit(&metav1.ObjectMeta{UID: "a", Generation: 2}, "here", early).IsZero() {
		t.Error("an edit does not end the pause")
	}
	now = now.Add(time.Hour)
	pacer.Admit(owner, "here", now)
	if pause := pacer.Admit(owner, "here", now).Sub(now); pause != time.Second {
		t.Errorf("after a quiet hour the pause is %v", pause)
	}
}
