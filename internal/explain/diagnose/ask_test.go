package diagnose

import "testing"

func TestALongStartGivesWayOnlyToAnotherCause(t *testing.T) {
	stuck, crash := &Cause{Reason: starting}, &Cause{Reason: "Crash"}
	for want, causes := range map[*Cause][]*Cause{stuck: {stuck}, crash: {stuck, crash}} {
		answer := &Answer{Causes: causes}
		if newExam(t.Context(), nil, Question{}).finish(answer); answer.Well || len(answer.Causes) != 1 || answer.Causes[0] != want {
			t.Errorf("want only %s, got %+v", want.Reason, answer)
		}
	}
}
