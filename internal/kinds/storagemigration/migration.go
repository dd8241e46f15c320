// Package storagemigration holds the kinds of the storagemigration.k8s.io group.
package storagemigration

import (
	"strings"

	storagemigrationv1 "k8s.io/api/storagemigration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
)

type migration = storagemigrationv1.StorageVersionMigration

const (
	running   = string(storagemigrationv1.MigrationRunning)
	succeeded = string(storagemigrationv1.MigrationSucceeded)
	failed    = string(storagemigrationv1.MigrationFailed)
)

// StorageVersionMigration asks for every object of a resource to be stored anew.
func StorageVersionMigration() *kinds.Kind {
	return kinds.Define(kinds.Names{
		GroupVersion: storagemigrationv1.SchemeGroupVersion, Kind: "StorageVersionMigration", Plural: "storageversionmigrations",
	}, kinds.Rules[*migration]{
		Traits:   kinds.Traits{UpdateNeedsVersion: true},
		Validate: check.Rule(validate),
		Warn:     check.KindNotActedOn[*migration]("StorageVersionMigrations"),
		Status:   &kinds.Part[*migration]{Prepare: check.KeepMetadata[*migration], Validate: check.Rule(validateStatus)},
		Columns: []kinds.Column[*migration]{
			kinds.NameColumn[*migration](),
			kinds.Text("Resource", "What is migrated.", func(m *migration) string { return m.Spec.Resource.String() }),
			kinds.Text("Status", "How far it has come.", statusCell),
		},
	})
}

func validate(root check.Field, m, old *migration) {
	at := root.Child("spec", "resource")
	check.RequiredAs(at.Child("resource"), m.Spec.Resource.Resource, check.LetterLabel)
	check.IfSet(at.Child("group"), m.Spec.Resource.Group, check.DNSSubdomain)
	if old != nil {
		check.Immutable(root.Child("spec"), m.Spec, old.Spec)
	}
}

func validateStatus(root check.Field, m, old *migration) {
	at, revision := root.Child("status", "resourceVersion"), m.Status.ResourceVersion
	if old.Status.ResourceVersion != "" {
		check.Immutable(at, revision, old.Status.ResourceVersion)
	} else if strings.Trim(revision, "0123456789") != "" || strings.HasPrefix(revision, "0") {
		at.Invalid(revision, "must be a positive number without leading zeros")
	}
	conditions := root.Child("status", "conditions")
	check.Conditions(conditions, m.Status.Conditions)
	if is(m, succeeded) && is(m, failed) {
		conditions.Invalid(field.OmitValueType{}, "a migration has succeeded or failed, not both")
	}
	for _, outcome := range []string{succeeded, failed} {
		if is(old, outcome) && !is(m, outcome) {
			conditions.Invalid(field.OmitValueType{}, "the condition %s is final", outcome)
		}
	}
}

func is(m *migration, condition string) bool {
	return meta.IsStatusConditionTrue(m.Status.Conditions, condition)
}

func statusCell(m *migration) string {
	for _, state := range []string{succeeded, failed, running} {
		if is(m, state) {
			return state
		}
	}
	return "Unknown"
}
