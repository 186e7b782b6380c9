package main

import (
	"math"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ballast-sched/ballast/pkg/api"
)

// definitions are the schemas of messages and enums, by name.
type definitions object

// jsonSchema describes the JSON form of every message that a call or an event can hold. It is draft 7, which AsyncAPI builds on.
func jsonSchema(s *source) object {
	all := definitions{}
	for _, name := range []string{"CloudEvent", "Error"} {
		all.message(s.message(name))
	}
	for _, call := range s.calls {
		all.message(call.request)
		all.message(call.response)
	}
	var types []string
	for _, eventType := range api.EventTypes() {
		types = append(types, api.EventTypePrefix+string(eventType))
	}
	all["CloudEvent"] = described(object{"allOf": []any{all["CloudEvent"], object{
		"required":   []string{"specversion", "id", "source", "type", "time", "data"},
		"properties": object{"specversion": object{"const": "1.0"}, "type": object{"enum": types}, "time": object{"format": "date-time"}},
	}}}, comment(s.message("CloudEvent")))
	return described(object{"$schema": "http://json-schema.org/draft-07/schema#", "title": "Ballast", "definitions": all},
		"Generated from the Protobuf by `make generate`. A field that is zero or empty is left out. Later versions add fields and enum values.",
		"*_ms is a Unix time in milliseconds, *_s a length of time in seconds, and *_mb counts 2^20 bytes.")
}

func reference(file string, to protoreflect.Descriptor) object {
	return object{"$ref": file + "#/definitions/" + nameOf(to)}
}

func nameOf(of protoreflect.Descriptor) string {
	return strings.TrimPrefix(string(of.FullName()), "ballast.v1.")
}

func (d definitions) message(message protoreflect.MessageDescriptor) object {
	if d[nameOf(message)] == nil {
		properties, comments := object{}, []string{comment(message)}
		schema := object{"type": "object", "properties": properties}
		d[nameOf(message)] = schema // before its fields, which may lead back to it
		for _, field := range each(message.Fields()) {
			properties[string(field.Name())] = d.field(field)
		}
		for _, oneof := range each(message.Oneofs()) {
			var names []string
			for _, field := range each(oneof.Fields()) {
				names = append(names, string(field.Name()))
			}
			comments = append(comments, "It has at most one of: "+strings.Join(names, ", ")+".")
		}
		described(schema, comments...)
	}
	return reference("", message)
}

func (d definitions) field(field protoreflect.FieldDescriptor) object {
	var schema object
	switch {
	case field.IsMap():
		schema = object{"type": "object", "additionalProperties": d.value(field.MapValue())}
	case field.IsList():
		schema = object{"type": "array", "items": d.value(field)}
	default:
		if schema = d.value(field); schema["$ref"] != nil && comment(field) != "" {
			schema = object{"allOf": []any{schema}} // draft 7 ignores what stands beside a $ref
		}
	}
	return described(schema, comment(field))
}

func (d definitions) value(field protoreflect.FieldDescriptor) object {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return d.message(field.Message())
	case protoreflect.EnumKind:
		return d.enum(field.Enum())
	case protoreflect.BoolKind:
		return object{"type": "boolean"}
	case protoreflect.StringKind:
		return object{"type": "string"}
	case protoreflect.BytesKind:
		return object{"type": "string", "contentEncoding": "base64"}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return object{"type": []string{"number", "string"}, "pattern": "^(NaN|-?Infinity)$"}
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return object{"type": "integer", "minimum": 0, "maximum": uint32(math.MaxUint32)}
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return object{"type": "integer", "minimum": math.MinInt32, "maximum": math.MaxInt32}
	// A 64-bit integer is written as a string, and read as either.
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return object{"type": []string{"string", "integer"}, "pattern": "^[0-9]+$", "minimum": 0}
	}
	return object{"type": []string{"string", "integer"}, "pattern": "^-?[0-9]+$"}
}

func (d definitions) enum(enum protoreflect.EnumDescriptor) object {
	names, comments := []protoreflect.Name{}, []string{comment(enum)}
	for _, value := range each(enum.Values()) {
		if names = append(names, value.Name()); comment(value) != "" {
			comments = append(comments, string(value.Name())+":", comment(value))
		}
	}
	d[nameOf(enum)] = described(object{"type": "string", "enum": names}, comments...)
	return reference("", enum)
}
