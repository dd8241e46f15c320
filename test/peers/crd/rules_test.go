package crd

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/proa-run/proa/internal/evolve"
	"github.com/proa-run/proa/test/ask"
)

func TestRulesMoveDefaultAndCompute(t *testing.T) {
	s := startProa(t)
	s.define(manifest("widgets"))
	s.Post(v1, widget("v1", "a", "count: 2, host: h, port: 80, seconds: 90, parts: [{kind: cog}]")).Is(201)
	s.Get(v2+"/a").Has("spec", `{"color":"grey","endpoint":{"host":"h","port":80},"parts":[{"type":"cog"}],"replicas":2,"timeout":"90s"}`, "metadata.annotations", "")
	s.Do("PATCH", v2+"/a", `{"spec":{"timeout":"2m","color":"red"}}`).Is(200).Has("spec.timeout", "2m")
	s.Get(v1+"/a").Has("spec.seconds", "120")
	s.Do("PATCH", v1+"/a", `{"spec":{"count":3,"legacy":"old"}}`).Is(200)
	s.Do("PATCH", v2+"/a", `{"spec":{"replicas":4}}`).Has("spec.timeout", "2m", "spec.color", "red")
	s.Do("PATCH", v1+"/a", `{"spec":{"seconds":5}}`).Has("spec.legacy", "old", "spec.count", "4")
	s.Get(v2+"/a").Has("spec.timeout", "5s", "spec.color", "red")
}

func TestWhatIsKeptFollowsItsItem(t *testing.T) {
	s := startProa(t)
	s.define(manifest("widgets"))
	s.Post(v2, widget("v2", "a", "parts: [{name: p, weight: 1.5}, {name: q, weight: 2}, {name: r, weight: 3}]")).Is(201)
	s.Do("PATCH", v1+"/a", `{"spec":{"parts":[{"name":"new"},{"name":"r","kind":"cog"},{"name":"p"}]}}`).Is(200)
	s.Get(v2+"/a").Has("spec.parts", `[{"name":"new"},{"name":"r","type":"cog","weight":3},{"name":"p","weight":1.5}]`)
	for _, damaged := range []string{"{", "null", `{"v2":{"value":[1]}}`, `{"v2":{"fields":{"spec":{"fields":{"parts":{"length":3,"items":[{"index":-1},{"index":9}]}}}}}}`} {
		s.Do("PATCH", v1+"/a", fmt.Sprintf(`{"metadata":{"annotations":{"proa.run/kept":%q}}}`, damaged)).Is(200)
		s.Get(v2+"/a").Is(200).Has("spec.parts.#", "3")
	}
}

func TestWhatIsKeptCannotBreakReaders(t *testing.T) {
	s := startProa(t)
	s.define(manifest("widgets"))
	for name, value := range map[string]string{"odd": "1", "replicas": `"x"`, "endpoint": "7", "timeout": `"soon"`, "parts": "[[]]"} {
		s.Post(v1, widget("v1", fmt.Sprintf(`%s, annotations: {proa.run/kept: '{"v2":{"fields":{"spec":{"fields":{%[1]q:{"value":[%s]}}}}}}'}`, name, value), "count: 1")).Is(201)
		s.Get(v2+"/"+name).Is(200).Has("spec", `{"color":"grey","replicas":1}`)
	}
}

func TestEveryObjectSurvivesAnEditInTheOtherVersion(t *testing.T) {
	s := startProa(t)
	s.define(manifest("widgets"))
	subject := must(evolve.Read(t.Context(), evolve.Source{File: "testdata/widgets.yaml"}))
	for version, paths := range map[string][2]string{"v1": {v1, v2}, "v2": {v2, v1}} {
		objects := subject.Generate(version, 100, 7)
		if len(objects) != 100 {
			t.Fatalf("%d objects of %s were generated", len(objects), version)
		}
		for i, o := range objects {
			o.Name, o.Namespace, o.UID, o.ResourceVersion = fmt.Sprint(version, "-", i), "default", "", ""
			spec := ask.Answer{Text: string(must(json.Marshal(o)))}.Field(`spec|@pretty:{"sortKeys":true}|@ugly`)
			s.Post(paths[0], string(must(json.Marshal(o)))).Is(201).Has("spec", spec)
			s.Do("PATCH", paths[1]+"/"+o.Name, `{"metadata":{"labels":{"edited":"yes"}}}`).Is(200)
			s.Get(paths[0]+"/"+o.Name).Has("spec", spec, "metadata.generation", "1")
		}
	}
}

func TestRulesAreCheckedAgainstBothSchemas(t *testing.T) {
	s := startProa(t)
	for _, c := range [][3]string{
		{"spec.count: spec.replicas", "spec.cuont: spec.replicas", "v1 has no field spec.cuont"},
		{"spec.count: spec.replicas", "spec.count: spec.color", "use compute"},
		{"spec.count: spec.replicas", "spec.count: spec.endpoint.port", "another entry"},
		{"spec.count: spec.replicas", "metadata.name: spec.color", "outside the type and the metadata"},
		{"spec.parts[].type", "spec.color", "as many lists"},
		{"spec.color: grey", "spec.color: 7", "must be of type string"},
		{"self.spec.seconds", "self.spec.minutes", "minutes"},
		{`string(self.spec.seconds) + "s"`, "self.spec.seconds", "it gives int"},
		{"to: v2", "to: v3", "must name a version"},
		{"move:", "mvoe:", "mvoe"},
		{"- from: v1", "- from: [", "YAML"},
		{"legacy: {type: string}", "color: {type: integer}", "different types"},
	} {
		if !strings.Contains(manifest("widgets"), c[0]) {
			t.Fatalf("%q is not in the definition", c[0])
		}
		s.Post(definitions, manifest("widgets", c[0], c[1])).Is(422, "proa.run/conversion", c[2])
	}
}

func TestChangedRulesHoldAtOnceAndChainThroughVersions(t *testing.T) {
	s := startProa(t)
	s.define(manifest("widgets"))
	s.fill(1)
	s.Get(v2+"/w0").Has("spec.color", "grey")
	s.apply(widgetsCRD, "test&force=true", manifest("widgets", "color: grey", "color: blue")).Is(200).Has("metadata.generation", "1")
	s.Get(v2+"/w0").Has("spec.color", "blue")
	const v3 = "    - {name: v3, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}\n"
	s.apply(widgetsCRD, "test&force=true", manifest("widgets")+v3).Is(422, "no rules lead from v1 to v3")
	s.apply(widgetsCRD, "test&force=true", manifest("widgets", "\nspec:\n", "\n      - {from: v2, to: v3, move: {spec.replicas: size}}\nspec:\n")+v3).Is(200)
	s.Do("PATCH", strings.Replace(v2, "v2", "v3", 1)+"/w0", `{"size":6}`).Is(200)
	s.Get(v1+"/w0").Has("spec", `{"count":6,"legacy":"old","port":0}`)
}
