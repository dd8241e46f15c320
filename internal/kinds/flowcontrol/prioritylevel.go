package flowcontrol

import (
	"cmp"
	"math"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

type level = flowcontrolv1.PriorityLevelConfiguration

// PriorityLevelConfiguration gives a class of requests its share of the server.
func PriorityLevelConfiguration() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: flowcontrolv1.SchemeGroupVersion, Kind: "PriorityLevelConfiguration", Plural: "prioritylevelconfigurations",
	}, kinds.Rules[*level]{
		Default:    defaultLevel,
		Generation: kinds.SpecChanged[*level],
		Validate:   check.Rule(validateLevel),
		Warn:       check.KindNotActedOn[*level](unused),
		Status: &kinds.Part[*level]{Prepare: check.KeepMetadata[*level], Validate: check.Rule(func(root check.Field, l, _ *level) {
			seen := check.Seen[string]{}
			for at, c := range check.Items(root.Child("status", "conditions"), l.Status.Conditions) {
				validateConditionType(at.Child("type"), string(c.Type), seen)
			}
		})},
		Columns: levelColumns(),
	})
}

func defaultLevel(l *level) {
	if exempt := l.Spec.Exempt; exempt != nil {
		check.Default(&exempt.NominalConcurrencyShares, 0)
		check.Default(&exempt.LendablePercent, 0)
	}
	limited := l.Spec.Limited
	if limited == nil {
		return
	}
	check.Default(&limited.NominalConcurrencyShares, 30)
	check.Default(&limited.LendablePercent, 0)
	if q := limited.LimitResponse.Queuing; q != nil {
		q.Queues, q.HandSize, q.QueueLengthLimit = cmp.Or(q.Queues, 64), cmp.Or(q.HandSize, 8), cmp.Or(q.QueueLengthLimit, 50)
	}
}

func validateLevel(root check.Field, l, _ *level) {
	const exempt, limited = flowcontrolv1.PriorityLevelEnablementExempt, flowcontrolv1.PriorityLevelEnablementLimited
	const betaAnnotation = "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares"
	check.Absent(root.Child("metadata", "annotations"), metav1.HasAnnotation(l.ObjectMeta, betaAnnotation), betaAnnotation+" belongs to a removed version")
	at, spec := root.Child("spec"), &l.Spec
	if (spec.Type == exempt) != (l.Name == flowcontrolv1.PriorityLevelConfigurationNameExempt) {
		at.Child("type").Invalid(spec.Type, `the level "exempt", and no other, has the type Exempt`)
	}
	check.Enum(at.Child("type"), spec.Type, exempt, limited)
	check.Absent(at.Child("limited"), spec.Type == exempt && spec.Limited != nil, "needs the type Limited")
	check.Absent(at.Child("exempt"), spec.Type == limited && spec.Exempt != nil, "needs the type Exempt")
	if spec.Type == exempt && spec.Exempt != nil {
		validateShares(at.Child("exempt"), *spec.Exempt.NominalConcurrencyShares, *spec.Exempt.LendablePercent)
	}
	if spec.Type == limited && check.Required(at.Child("limited"), spec.Limited) {
		validateLimited(at.Child("limited"), spec.Limited)
	}
	if fixed := fixedLevel(l); fixed != nil && !check.Same(spec, fixed) {
		at.Invalid(field.OmitValueType{}, "the level %q is built in, and its spec is fixed", l.Name)
	}
}

// fixedLevel returns the spec that a level of this name must have, if there is one.
func fixedLevel(l *level) *flowcontrolv1.PriorityLevelConfigurationSpec {
	switch l.Name {
	case flowcontrolv1.PriorityLevelConfigurationNameExempt:
		return &flowcontrolv1.PriorityLevelConfigurationSpec{Type: flowcontrolv1.PriorityLevelEnablementExempt, Exempt: l.Spec.Exempt}
	case flowcontrolv1.PriorityLevelConfigurationNameCatchAll:
		return &flowcontrolv1.PriorityLevelConfigurationSpec{Type: flowcontrolv1.PriorityLevelEnablementLimited,
			Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
				NominalConcurrencyShares: new(int32(5)), LendablePercent: new(int32(0)),
				LimitResponse: flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject},
			}}
	}
	return nil
}

func validateShares(at check.Field, shares, lendablePercent int32) {
	check.NonNegative(at.Child("nominalConcurrencyShares"), shares)
	check.Range(at.Child("lendablePercent"), lendablePercent, 0, 100)
}

func validateLimited(at check.Field, limited *flowcontrolv1.LimitedPriorityLevelConfiguration) {
	const queue, reject = flowcontrolv1.LimitResponseTypeQueue, flowcontrolv1.LimitResponseTypeReject
	validateShares(at, *limited.NominalConcurrencyShares, *limited.LendablePercent)
	check.Optional(at.Child("borrowingLimitPercent"), limited.BorrowingLimitPercent, check.NonNegative)
	response, queuing := limited.LimitResponse, at.Child("limitResponse", "queuing")
	check.Enum(at.Child("limitResponse", "type"), response.Type, queue, reject)
	check.Absent(queuing, response.Type == reject && response.Queuing != nil, "needs the type Queue")
	if response.Type == queue && check.Required(queuing, response.Queuing) {
		validateQueuing(queuing, response.Queuing)
	}
}

func validateQueuing(at check.Field, q *flowcontrolv1.QueuingConfiguration) {
	check.Positive(at.Child("queueLengthLimit"), q.QueueLengthLimit)
	check.Range(at.Child("queues"), q.Queues, 1, 10_000_000)
	// A flow's hand of queues is dealt from this many bits of its hash.
	const hashBits = 60
	if check.Range(at.Child("handSize"), q.HandSize, 1, q.Queues) && math.Log2(float64(q.Queues))*float64(q.HandSize) > hashBits {
		at.Child("handSize").Invalid(q.HandSize, "is too large for %d queues: handSize × log2(queues) may be at most %d", q.Queues, hashBits)
	}
}

func levelColumns() []kinds.Column[*level] {
	queuing := func(name, description string, value func(*flowcontrolv1.QueuingConfiguration) int32) kinds.Column[*level] {
		return kinds.Column[*level]{Name: name, Description: description, Cell: func(l *level, _ time.Time) any {
			if l.Spec.Limited == nil || l.Spec.Limited.LimitResponse.Queuing == nil {
				return cell.None
			}
			return int64(value(l.Spec.Limited.LimitResponse.Queuing))
		}}
	}
	return cell.Named(
		kinds.Text("Type", "Exempt or Limited.", func(l *level) string { return string(l.Spec.Type) }),
		kinds.Column[*level]{Name: "NominalConcurrencyShares", Description: "Its share of the server.", Cell: func(l *level, _ time.Time) any {
			if l.Spec.Limited == nil {
				return cell.None
			}
			return int64(*l.Spec.Limited.NominalConcurrencyShares)
		}},
		queuing("Queues", "The number of queues.", func(q *flowcontrolv1.QueuingConfiguration) int32 { return q.Queues }),
		queuing("HandSize", "The queues that one flow can use.", func(q *flowcontrolv1.QueuingConfiguration) int32 { return q.HandSize }),
		queuing("QueueLengthLimit", "The requests that one queue holds.", func(q *flowcontrolv1.QueuingConfiguration) int32 { return q.QueueLengthLimit }),
	)
}
