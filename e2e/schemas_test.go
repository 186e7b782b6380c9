package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/clustertest"
)

// contract checks messages against the AsyncAPI document and the JSON Schema that it refers to.
type contract struct {
	t        *testing.T
	schemas  *jsonschema.Compiler
	Channels map[string]struct {
		Address  string
		Messages map[string]any
	}
	Operations map[string]struct{ Reply any }
}

func readContract(t *testing.T) *contract {
	t.Helper()
	read := func(name string, into any) {
		text, err := os.ReadFile(filepath.Join(clustertest.Root, "schemas", name))
		if err == nil {
			err = json.Unmarshal(text, into)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	c, schema := &contract{t: t, schemas: jsonschema.NewCompiler()}, map[string]any{}
	read("asyncapi.json", c)
	read("ballast.schema.json", &schema)
	forbidUnknownFields(schema)
	c.schemas.AssertFormat()
	if err := c.schemas.AddResource("schema.json", schema); err != nil {
		t.Fatal(err)
	}
	return c
}

// forbidUnknownFields tightens a schema that is published open, so that a field it lacks fails the test.
func forbidUnknownFields(schema any) {
	switch schema := schema.(type) {
	case map[string]any:
		for _, inner := range schema {
			forbidUnknownFields(inner)
		}
		if schema["type"] == "object" && schema["properties"] != nil {
			schema["additionalProperties"] = false
		}
	case []any:
		for _, inner := range schema {
			forbidUnknownFields(inner)
		}
	}
}

// check takes a message on a channel to be its Error, or else its other type.
func (c *contract) check(channel string, isError bool, message []byte) error {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(message))
	for name := range c.Channels[channel].Messages {
		if err == nil && (name == "Error") == isError {
			return c.schemas.MustCompile("schema.json#/definitions/" + name).Validate(value)
		}
	}
	return fmt.Errorf("the message is not JSON (%w), or not one of its channel's", err)
}

func (c *contract) holds(channel string, isError bool, message []byte) {
	c.t.Helper()
	if err := c.check(channel, isError, message); err != nil {
		c.t.Errorf("%s: %v\n%s", channel, err, message)
	}
}

func TestRealTrafficFitsTheSchemas(t *testing.T) {
	t.Parallel()
	c, contract, user := clustertest.Start(t), readContract(t), testUser(t).Username
	conn := onBus(t, c, c.Credentials())
	address := func(channel string) string {
		return strings.NewReplacer("{user}", user, "{type}", ">").Replace(contract.Channels[channel].Address)
	}
	feed, err := conn.SubscribeSync(address("feed"))
	if err != nil {
		t.Fatal(err)
	}
	call := func(name, request string) {
		contract.holds(name, false, []byte(request))
		reply, err := conn.Request(address(name), []byte(request), clustertest.Patience)
		if errors.Is(err, nats.ErrNoResponders) && request == "{}" {
			return // its service is one that a site turns on
		}
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		contract.holds(name+"-answer", reply.Header.Get(bus.ErrorHeader) != "", reply.Data)
	}
	call("change-accounts", fmt.Sprintf(`{"changes": [{"account": "a", "set": {}}, {"account": "a", "set_member": {"user": %q}},
		{"account": "a", "entry": {"kind": "ENTRY_KIND_GRANT", "amount_unit_ms": 3600000}}]}`, user))
	call("submit", heldJob)
	call("hold", `{"jobs": [{"job": 1}]}`)
	call("release", `{"jobs": [{"job": "1"}]}`)
	call("submit", fmt.Sprintf(`{"job": {"submit_dir": %q, "script": "exit 1", "array": {"ranges": [{"first": 1, "last": 2}]}}}`, c.Work))
	call("wait", `{"jobs": [{"job": 2}]}`)
	call("jobs", `{"include_ended": true, "details": true, "reasons": true}`)
	call("events", `{"after": 0}`)
	for name, operation := range contract.Operations {
		if operation.Reply != nil && name != "wait" && name != "events" {
			call(name, `{}`)
		}
	}
	call("cancel", `{"mine": true}`)
	call("change-accounts", `{"changes": [{"account": "a", "entry": {"kind": "ENTRY_KIND_CHARGE", "amount_unit_ms": "36000000"}}]}`)
	if err := conn.Publish(address("intake"), []byte(`{}`)); err != nil {
		t.Fatal(err)
	}

	awaited := map[string]bool{}
	for _, kind := range strings.Fields("job.submitted job.refused job.ended step.held step.released step.started step.ended account.standing") {
		awaited["ballast.events."+user+"."+kind] = true
	}
	for len(awaited) > 0 {
		event, err := feed.NextMsg(clustertest.Patience)
		if err != nil {
			t.Fatalf("still awaiting %v: %v", awaited, err)
		}
		contract.holds("feed", false, event.Data)
		delete(awaited, event.Subject)
	}
	for channel, misfit := range map[string]string{"feed": `{"id": "1"}`, "submit": `{"job": {"nmae": "x"}}`, "wait": `{"jobs": [{"job": "one"}]}`} {
		if contract.check(channel, false, []byte(misfit)) == nil {
			t.Errorf("%s takes %s", channel, misfit)
		}
	}
}
