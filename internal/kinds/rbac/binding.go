package rbac

import (
	"cmp"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// RoleBinding grants a Role or a ClusterRole within one namespace.
func RoleBinding() *kinds.Kind {
	return bindingKind(
		kinds.Names{GroupVersion: rbacv1.SchemeGroupVersion, Kind: "RoleBinding", Plural: "rolebindings", Namespaced: true},
		func(b *rbacv1.RoleBinding) grant { return grant{&b.RoleRef, b.Subjects} })
}

// ClusterRoleBinding grants a ClusterRole everywhere.
func ClusterRoleBinding() *kinds.Kind {
	return bindingKind(
		kinds.Names{GroupVersion: rbacv1.SchemeGroupVersion, Kind: "ClusterRoleBinding", Plural: "clusterrolebindings"},
		func(b *rbacv1.ClusterRoleBinding) grant { return grant{&b.RoleRef, b.Subjects} })
}

// grant points into a binding of either kind.
type grant struct {
	role     *rbacv1.RoleRef
	subjects []rbacv1.Subject
}

func bindingKind[T interface {
	comparable
	kinds.Object
}](names kinds.Names, grantOf func(T) grant) *kinds.Kind {
	subjects := func(name, kind string) kinds.Column[T] {
		return kinds.Text(name, "The subjects of this kind.", func(b T) string { return grantOf(b).subjectsCell(kind) }).OnlyWide()
	}
	return kinds.Define(names, kinds.Rules[T]{
		Traits:  traits(),
		Default: func(b T) { grantOf(b).setDefaults() },
		Validate: check.Rule(func(root check.Field, b, old T) {
			grantOf(b).validate(root, names.Namespaced)
			if none := *new(T); old != none && *grantOf(b).role != *grantOf(old).role {
				root.Child("roleRef").Invalid(grantOf(b).role, "cannot change roleRef; delete the binding and create it again")
			}
		}),
		Columns: append(
			cell.Named(kinds.Text("Role", "What is granted.", func(b T) string { return grantOf(b).role.Kind + "/" + grantOf(b).role.Name })),
			subjects("Users", rbacv1.UserKind), subjects("Groups", rbacv1.GroupKind), subjects("ServiceAccounts", rbacv1.ServiceAccountKind),
		),
	})
}

func (g grant) setDefaults() {
	g.role.APIGroup = cmp.Or(g.role.APIGroup, rbacv1.GroupName)
	for i, subject := range g.subjects {
		if subject.Kind == rbacv1.UserKind || subject.Kind == rbacv1.GroupKind {
			g.subjects[i].APIGroup = cmp.Or(subject.APIGroup, rbacv1.GroupName)
		}
	}
}

func (g grant) validate(root check.Field, namespaced bool) {
	role, roleKinds := root.Child("roleRef"), []string{"ClusterRole"}
	if namespaced {
		roleKinds = append(roleKinds, "Role")
	}
	check.Enum(role.Child("apiGroup"), g.role.APIGroup, rbacv1.GroupName)
	check.Enum(role.Child("kind"), g.role.Kind, roleKinds...)
	check.RequiredAs(role.Child("name"), g.role.Name, check.PathSegment)
	for at, subject := range check.Items(root.Child("subjects"), g.subjects) {
		check.Required(at.Child("name"), subject.Name)
		if subject.Kind == rbacv1.ServiceAccountKind {
			check.IfSet(at.Child("name"), subject.Name, check.DNSSubdomain)
			check.Enum(at.Child("apiGroup"), subject.APIGroup, "")
			check.Required(at.Child("namespace"), namespaced || subject.Namespace != "")
		} else if check.Enum(at.Child("kind"), subject.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind) {
			check.Enum(at.Child("apiGroup"), subject.APIGroup, rbacv1.GroupName)
		}
	}
}

func (g grant) subjectsCell(kind string) string {
	var names []string
	for _, subject := range g.subjects {
		if subject.Kind == kind && kind == rbacv1.ServiceAccountKind {
			names = append(names, subject.Namespace+"/"+subject.Name)
		} else if subject.Kind == kind {
			names = append(names, subject.Name)
		}
	}
	return strings.Join(names, ", ")
}
