package main

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
)

// anyUser stands in a channel's address for its parameter.
const anyUser bus.Token = "{user}"

type document struct{ channels, operations, messages object }

func pointer(path string) object { return object{"$ref": "#/" + path} }

// asyncAPI describes the subjects, as the cluster sees them: it receives calls and sends events.
func asyncAPI(s *source) object {
	d := document{object{}, object{}, object{}}
	failure := s.message("Error")
	for _, call := range s.calls {
		if call.name == api.CreateCredential.Name {
			continue // it is taken only from a gateway's socket
		}
		d.channel(call.name, bus.API(anyUser, call.name), call.request)
		d.channel(call.name+"-answer", "", call.response, failure)
		operation := d.operation(call.name, "receive", call.comment, comment(call.request))
		operation["reply"] = object{"channel": pointer("channels/" + call.name + "-answer")}
	}
	d.channel("intake", bus.Intake(anyUser), s.message("SubmitRequest"))
	d.operation("intake", "receive", "Stores a job until it can be admitted. A refusal becomes a job.refused event.")

	var types []string
	for _, eventType := range api.EventTypes() {
		types = append(types, string(eventType))
	}
	d.channel("feed", bus.Events(anyUser, "{type}"), s.message("CloudEvent"))["type"] = object{"enum": types}
	d.operation("feed", "send", "Announces each event as it is stored. The call `events` reads them again from any point.")
	return object{
		"asyncapi": "3.0.0", "defaultContentType": "application/json", "channels": d.channels, "operations": d.operations,
		"info": described(object{"title": "Ballast", "version": "1"},
			"Generated from the Protobuf by `make generate`. Each call is also served over HTTP, as POST "+api.PathPrefix+"<call>.",
			"An answer that is an Error has the header "+bus.ErrorHeader+"."),
		"servers": object{"bus": object{"protocol": "nats", "host": "{address}", "variables": object{
			"address": described(object{}, "The host and port that `ballastd up` prints as bus=."),
		}}},
		"components": object{"messages": d.messages},
	}
}

// channel adds a channel, and returns its parameters. With no subject, it is a request's reply subject.
func (d document) channel(name string, subject bus.Subject, payloads ...protoreflect.MessageDescriptor) (parameters object) {
	messages := object{}
	for _, payload := range payloads {
		d.messages[nameOf(payload)] = object{"payload": reference("./"+schemaFile, payload)}
		messages[nameOf(payload)] = pointer("components/messages/" + nameOf(payload))
	}
	channel := object{"address": nil, "messages": messages}
	if d.channels[name] = channel; subject != "" {
		parameters = object{"user": described(object{}, "The user's name, with each of .*>% and any byte outside printable ASCII as %XX.")}
		channel["address"], channel["parameters"] = subject, parameters
	}
	return parameters
}

func (d document) operation(channel, action string, comments ...string) object {
	operation := described(object{"action": action, "channel": pointer("channels/" + channel)}, comments...)
	d.operations[channel] = operation
	return operation
}
