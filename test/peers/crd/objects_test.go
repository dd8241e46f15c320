package crd

import (
	"strings"
	"testing"

	"github.com/proa-run/proa/internal/cluster"
)

const gadgets, gadgetsCRD = "/apis/example.com/v1/namespaces/default/gadgets", definitions + "/gadgets.example.com"

func gadget(name, spec string) string {
	return strings.Replace(widget("v1", name, spec), "Widget", "Gadget", 1)
}

func TestSchemasPruneDefaultAndValidate(t *testing.T) {
	everywhere(t, func(s server) {
		s.define(manifest("gadgets"))
		s.Post(gadgets, gadget("a", "odd: 1, note: null, tier: null, owner: ann, free: {any: [9007199254740993]}, template: {apiVersion: v1, kind: Pod, metadata: {name: p, odd: 1}}")).
			Is(201, `unknown field \"spec.odd\"`, `spec.template.metadata.odd`).Has("metadata.generation", "1", "spec",
			`{"free":{"any":[9007199254740993]},"note":null,"owner":"ann","size":1,"template":{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"}},"tier":"tin"}`)
		s.Post(gadgets+"?fieldValidation=Strict", gadget("b", "odd: 1")).Is(400, "spec.odd")
		for spec, words := range map[string]string{
			"size: 11": "spec.size", "size: many": "spec.size", "tier: lead": "spec.tier", "tier: gold": "gold needs two", "tags: [a, a]": "Duplicate",
			"ports: [{name: a}, {name: a}]": "Duplicate", "ports: [{port: 1}]": "spec.ports[0].name", "template: {kind: Pod}": "spec.template.apiVersion", "size: -1": ".spec.size",
		} {
			s.Post(gadgets, gadget("b", spec)).Is(422, words)
		}
		s.Post(gadgets, gadget("Not_A_Name", "")).Is(422, "metadata.name")
		s.Post(gadgets, gadget("a", "")).Is(409)
		s.Post(gadgets, "{metadata: {name: b}}").Is(400)
		s.Post(gadgets, strings.Replace(gadget("b", ""), "/v1", "/v1beta1", 1)).Is(400)
		s.Do("PUT", gadgets+"/a", gadget("a", "")).Is(422, "metadata.resourceVersion")
		s.Do("PATCH", gadgets+"/a", `{"spec":{"owner":"bob"}}`).Is(422, "it stays")
		s.Do("PATCH", gadgets+"/a", `{}`, "Content-Type", "application/strategic-merge-patch+json").Is(415)
		s.Do("PATCH", gadgets+"/a", `{"metadata":{"labels":{"a":"b"}}}`).Is(200).Has("metadata.generation", "1")
		changed := s.patchJSON(gadgets+"/a", `[{"op":"replace","path":"/spec/size","value":9}]`).Is(200).Has("metadata.generation", "2")
		s.Do("PUT", gadgets+"/a", changed.Text).Is(200).Has("metadata.resourceVersion", changed.Field("metadata.resourceVersion"))
		s.Do("GET", gadgets+"/a", "", "Accept", "application/vnd.kubernetes.protobuf, application/json").Is(200).Has("kind", "Gadget")
		s.Do("GET", gadgets, "", "Accept", "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").Is(200, "PartialObjectMetadataList")
	})
}

func TestAChangedSchemaRatchetsAndShowsInStoredObjects(t *testing.T) {
	everywhere(t, func(s server) {
		s.define(manifest("gadgets"))
		s.Post(gadgets, gadget("a", "size: 9, note: gone")).Is(201)
		s.apply(gadgetsCRD, "test&force=true", manifest("gadgets", "maximum: 10", "maximum: 5", "note: {type: string, nullable: true}", "fresh: {type: string, default: new}")).Is(200)
		s.eventually("the new schema holds", func() bool { return s.Get(gadgets+"/a").Field("spec.fresh") == "new" })
		s.Get(gadgets).Has("items.0.spec", `{"fresh":"new","size":9,"tier":"tin"}`)
		s.Do("PATCH", gadgets+"/a", `{"metadata":{"labels":{"a":"b"}}}`).Is(200).Has("metadata.generation", "1")
		s.Do("PATCH", gadgets+"/a", `{"spec":{"tier":"gold"}}`).Is(200)
		s.Do("PATCH", gadgets+"/a", `{"spec":{"size":8}}`).Is(422, "spec.size")
	})
}

func TestSubresourcesColumnsAndSelectors(t *testing.T) {
	everywhere(t, func(s server) {
		s.define(manifest("gadgets"))
		s.Post(gadgets, strings.Replace(gadget("a", "ports: [{name: web, port: 80}]"), "spec:", "status: {size: 3}, spec:", 1)).Is(201).Has("status", "")
		s.Post(gadgets, gadget("b", "tier: gold, size: 2")).Is(201)
		s.Do("PATCH", gadgets+"/a/status", `{"spec":{"size":5},"metadata":{"labels":{"a":"b"}},"status":{"size":2,"selector":"a=b"}}`).Is(200).
			Has("spec.size", "1", "status.size", "2", "metadata.generation", "1", "metadata.labels", "")
		s.Do("PATCH", gadgets+"/a/status", `{"status":{"size":-1}}`).Is(422, "status.size")
		s.Do("PATCH", gadgets+"/a", `{"status":{"size":7}}`).Is(200).Has("status.size", "2")
		s.Do("PATCH", gadgets+"/a/scale", `{"spec":{"replicas":4}}`).Is(200).Has("kind", "Scale", "spec.replicas", "4", "status", `{"replicas":2,"selector":"a=b"}`)
		s.Do("PATCH", gadgets+"/a/scale", `{"spec":{"replicas":11}}`).Is(422, "spec.size")
		s.Do("GET", gadgets, "", "Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").Has("columnDefinitions.#.name", `["Name","Size","Web"]`, "rows.#.cells", `[["a",4,"80"],["b",2,null]]`)
		gold := s.Get(gadgets+"?fieldSelector=spec.tier=gold").Has("kind", "GadgetList", "apiVersion", "example.com/v1", "items.#.metadata.name", `["b"]`)
		s.Get(gadgets + "?fieldSelector=spec.size=1").Is(400)
		next := s.watch(gadgets + "?fieldSelector=spec.tier=gold&resourceVersion=" + gold.Field("metadata.resourceVersion"))
		s.Do("PATCH", gadgets+"/a", `{"spec":{"tier":"gold"}}`).Is(200)
		s.Do("PATCH", gadgets+"/b", `{"spec":{"tier":"tin"}}`).Is(200)
		if got := next().Get("type").Str + " " + next().Get("type").Str; got != "ADDED DELETED" {
			s.Errorf("the watch says %s", got)
		}
		s.Do("DELETE", gadgets+"/a", "").Is(200).Has("kind", "Status")
		s.Do("DELETE", gadgets, "").Is(200).Has("items.#", "1")
	})
}

func TestApplyMergesByTheSchema(t *testing.T) {
	everywhere(t, func(s server) {
		s.define(manifest("gadgets"))
		s.apply(gadgets+"/a", "ann", gadget("a", "size: 2, tags: [x], ports: [{name: a, port: 1}]")).Is(201)
		s.apply(gadgets+"/a", "bob", gadget("a", "tags: [z], ports: [{name: b}]")).Is(200).Has("spec.tags", `["x","z"]`, "spec.ports.#.name", `["a","b"]`)
		s.apply(gadgets+"/a", "bob", gadget("a", "size: 3")).Is(409, "ann", ".spec.size")
		s.Do("PATCH", gadgets+"/a/scale?fieldManager=scaler", `{"spec":{"replicas":4}}`).Is(200)
		s.apply(gadgets+"/a", "ann", gadget("a", "size: 2")).Is(409, "scaler")
		s.apply(gadgets+"/a", "ann", gadget("a", "note: hi")).Is(200).Has("spec", `{"note":"hi","ports":[{"name":"b"}],"size":4,"tags":["z"],"tier":"tin"}`)
		s.apply(gadgets+"/a/status", "carl", "{apiVersion: example.com/v1, kind: Gadget, status: {size: 1}}").Is(200).
			Has(`metadata.managedFields.#(manager=="carl").fieldsV1`, `{"f:status":{"f:size":{}}}`)
	})
}

func TestVersionsAreDescribedAndServed(t *testing.T) {
	everywhere(t, func(s server) {
		s.define(manifest("gadgets")).Has("status.storedVersions", `["v1"]`, "spec.conversion.strategy", "None")
		if s.proa == nil {
			s.eventually("upstream catches up", func() bool {
				return strings.Contains(s.Get("/openapi/v2").Text, "Gadget") && strings.Contains(s.Get("/openapi/v3/apis/example.com/v1").Text, "Gadget")
			})
		}
		s.Get("/apis/example.com").Has("preferredVersion.version", "v1", "versions.#.version", `["v1","v1beta1"]`)
		s.Get("/apis/example.com/v1").Is(200, "gadgets/status", "gadgets/scale").Has("resources.0.singularName", "gadget", "resources.0.shortNames", `["gad"]`, "resources.0.categories", `["all"]`)
		s.Do("GET", "/apis", "", "Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList").Is(200, "Gadget")
		s.Get("/openapi/v2").Has(`definitions.com\.example\.v1\.Gadget.properties.spec.properties.size.description`, "How many there are.")
		s.Get("/openapi/v3/apis/example.com/v1").Has(`components.schemas.com\.example\.v1\.Gadget.properties.spec.properties.size.default`, "1")
		s.Post(gadgets, gadget("a", "size: 2")).Is(201)
		s.Get(strings.Replace(gadgets, "v1", "v1beta1", 1)).Is(200, "example.com/v1beta1 Gadget is deprecated; use example.com/v1 Gadget").
			Has("items.0.apiVersion", "example.com/v1beta1", "items.0.spec.size", "2")
		s.Get(strings.Replace(gadgets, "v1", "v1alpha1", 1)).Is(404)
		s.Get(strings.Replace(gadgets, "v1", "v1beta1", 1) + "/a/status").Is(404)
		s.patchJSON(gadgetsCRD, `[{"op":"add","path":"/spec/versions/1/storage","value":true}]`).Is(422, "exactly one")
		s.patchJSON(gadgetsCRD, `[{"op":"add","path":"/spec/versions/1/storage","value":true},{"op":"add","path":"/spec/versions/0/storage","value":false}]`).Is(200).
			Has("status.storedVersions", `["v1","v1beta1"]`)
		s.patchJSON(gadgetsCRD, `[{"op":"remove","path":"/spec/versions/0"}]`).Is(422, "status.storedVersions")
		s.Get(gadgets+"/a").Is(200).Has("apiVersion", "example.com/v1")
		s.Post(definitions, manifest("gadgets", "gadgets", "things", "size: {type: integer, default: 1,", "size: {default: 1,")).Is(422, "type: Required")
		s.Post(definitions, manifest("gadgets", "gadgets", "things", "self.size > 1", "self.absent > 1")).Is(422, "absent")
	})
}

func TestANameGoesToOneDefinitionAndDeletionTakesTheObjects(t *testing.T) {
	everywhere(t, func(s server) {
		s.define(manifest("gadgets"))
		s.Post(definitions, manifest("gadgets", "gadgets", "things", "Gadget", "Thing")).Is(201)
		reason := func() string {
			return s.Get(definitions + "/things.example.com").Field(`status.conditions.#(type=="NamesAccepted").reason`)
		}
		s.eventually("the conflict is reported", func() bool { return reason() == "ShortNamesConflict" })
		s.Get("/apis/example.com/v1/things").Is(404)
		s.Post(gadgets, gadget("a", "")).Is(201)
		next := s.watch(gadgets + "?resourceVersion=" + s.Post(gadgets, gadget("b, finalizers: [example.com/hold]", "")).Is(201).Field("metadata.resourceVersion"))
		s.Do("DELETE", gadgetsCRD, "").Is(200)
		s.eventually("the objects are deleted", func() bool {
			return s.Get(gadgets+"/a").Code == 404 && s.Get(gadgets+"/b").Field("metadata.deletionTimestamp") != ""
		})
		if refused := s.Post(gadgets, gadget("c", "")); !strings.Contains(refused.Text, "terminating") {
			s.Errorf("a create got %s", refused.Text)
		}
		s.Do("PATCH", gadgets+"/b", `{"metadata":{"finalizers":null}}`).Is(200)
		s.eventually("the name is free", func() bool { return s.Get(gadgetsCRD).Code == 404 && reason() == "NoConflicts" })
		deletions := 0
		for event := next(); event.Exists(); event = next() {
			deletions += strings.Count(event.Get("type").Str, "DELETED")
		}
		if s.Get(gadgets).Is(404); deletions != 2 {
			s.Errorf("the watch saw %d deletions before its end", deletions)
		}
		s.define(manifest("gadgets", "[gad]", "[]"))
		s.Get(gadgets).Is(200).Has("items", "[]")
	})
}

func TestControllersKnowCustomObjectsAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	config := cluster.Config{DataDir: t.TempDir()}
	s := start(t, config)
	s.define(manifest("widgets"))
	owner := s.Post(v2, widget("v2", "a", "replicas: 2, color: red")).Is(201)
	const maps, other = "/api/v1/namespaces/default/configmaps", "/apis/example.com/v2/namespaces/other/widgets"
	s.Post(maps, "{metadata: {name: owned, ownerReferences: [{apiVersion: example.com/v2, kind: Widget, name: a, uid: "+owner.Field("metadata.uid")+"}]}}").Is(201)
	must(0, s.proa.Stop())

	s = start(t, config)
	s.Get(v2+"/a").Is(200).Has("spec", `{"color":"red","replicas":2}`)
	s.Post("/api/v1/namespaces", "{metadata: {name: other}}").Is(201)
	s.Post("/api/v1/namespaces/other/resourcequotas", "{metadata: {name: q}, spec: {hard: {count/widgets.example.com: 1}}}").Is(201)
	s.eventually("the quota is counted", func() bool { return s.Post(other, widget("v2", "a", "")).Code == 201 })
	s.Post(other, widget("v2", "b", "")).Is(403, "exceeded quota")
	s.Get(maps + "/owned").Is(200)
	s.Do("DELETE", v1+"/a", "").Is(200)
	s.Do("DELETE", "/api/v1/namespaces/other", "").Is(200)
	s.eventually("both are collected", func() bool { return s.Get(maps+"/owned").Code == 404 && s.Get("/api/v1/namespaces/other").Code == 404 })
	s.Get(other).Has("items", "[]")
}
