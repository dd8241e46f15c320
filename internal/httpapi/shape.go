package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/registry"
)

// shape returns one object as the table or the bare metadata that the client asked for.
func (c *call) shape(item registry.Item, withColumns bool) (registry.Item, error) {
	obj, ok := item.Object.(registry.Object)
	switch {
	case !ok || c.accepted.as == "":
		return item, nil
	case c.accepted.as != asTable:
		return registry.Item{Object: c.metadataOf(obj)}, nil
	}
	table, err := c.table(registry.List{ListMeta: metav1.ListMeta{ResourceVersion: obj.GetResourceVersion()}, Items: []registry.Item{item}})
	if err == nil && !withColumns {
		table.ColumnDefinitions = nil
	}
	return registry.Item{Object: table}, err
}

func (c *call) metadataOf(obj registry.Object) *metav1.PartialObjectMetadata {
	partial := meta.AsPartialObjectMetadata(obj)
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: c.accepted.version, Kind: asMetadata}, ObjectMeta: partial.ObjectMeta}
}

func (c *call) table(list registry.List) (*metav1.Table, error) {
	include := metav1.IncludeObjectPolicy(cmp.Or(c.query.Get("includeObject"), string(metav1.IncludeMetadata)))
	if include != metav1.IncludeMetadata && include != metav1.IncludeObject && include != metav1.IncludeNone {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("includeObject is %q; it must be None, Metadata or Object", include))
	}
	columns, now := c.columns(), c.endpoint.Now()
	table := &metav1.Table{
		TypeMeta: metav1.TypeMeta{APIVersion: c.accepted.version, Kind: asTable}, ListMeta: list.ListMeta,
		Rows: make([]metav1.TableRow, len(list.Items)),
	}
	for _, column := range columns {
		definition := metav1.TableColumnDefinition{Name: column.Name, Type: cmp.Or(column.Type, "string"), Format: column.Format, Description: column.Description}
		if definition.Priority = column.Priority; column.Wide {
			definition.Priority = 1
		}
		table.ColumnDefinitions = append(table.ColumnDefinitions, definition)
	}
	for i, item := range list.Items {
		obj, row := item.Object.(registry.Object), &table.Rows[i]
		for _, column := range columns {
			row.Cells = append(row.Cells, column.Cell(obj, now))
		}
		if c.Subresource != "scale" {
			row.Conditions = c.endpoint.Kind.RowConditions(obj)
		}
		switch include {
		case metav1.IncludeMetadata:
			row.Object = runtime.RawExtension{Object: c.metadataOf(obj)}
		case metav1.IncludeObject:
			row.Object = runtime.RawExtension{Object: obj, Raw: json.RawMessage(item.JSON)}
		}
	}
	return table, nil
}

func (c *call) columns() []kinds.Column[registry.Object] {
	name := kinds.NameColumn[registry.Object]()
	if c.Subresource == "scale" {
		scale := func(obj registry.Object) *autoscalingv1.Scale { return obj.(*autoscalingv1.Scale) }
		return []kinds.Column[registry.Object]{
			name,
			kinds.Count("Desired", "The replicas that are wanted.", func(obj registry.Object) int32 { return scale(obj).Spec.Replicas }),
			kinds.Count("Available", "The replicas that exist.", func(obj registry.Object) int32 { return scale(obj).Status.Replicas }),
			kinds.AgeColumn[registry.Object](),
		}
	}
	if columns := c.endpoint.Kind.Columns; len(columns) > 0 {
		return columns
	}
	created := kinds.Text("Created At", "When the object was created.", func(obj registry.Object) string {
		return obj.GetCreationTimestamp().UTC().Format(time.RFC3339)
	})
	created.Type = "date"
	return []kinds.Column[registry.Object]{name, created}
}
