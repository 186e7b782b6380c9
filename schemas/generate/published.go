package main

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ballast-sched/ballast/pkg/api"
)

const publishedHeading = `# What clients and stored data rely on. "make generate" adds lines, and fails on a change that makes one untrue.
# Deleting a line by hand allows that change, and breaks whatever relied on it.
`

// publish returns the list of what is now published, unless something in the earlier list has gone.
// Anything that would break the Protobuf or the JSON form changes a line.
func publish(s *source, before string) ([]byte, error) {
	var lines []string
	for _, file := range s.files {
		lines = appendTypes(lines, file)
	}
	for _, call := range s.calls {
		lines = append(lines, fmt.Sprintf("call %s %s %s", call.name, nameOf(call.request), nameOf(call.response)))
	}
	for _, eventType := range api.EventTypes() {
		lines = append(lines, "event "+string(eventType))
	}
	slices.Sort(lines)
	var broken []string
	for line := range strings.Lines(before) {
		line = strings.TrimSpace(line)
		if _, kept := slices.BinarySearch(lines, line); !kept && line != "" && line[0] != '#' {
			broken = append(broken, line)
		}
	}
	if len(broken) > 0 {
		return nil, fmt.Errorf("this change breaks clients or stored data: add to the schemas and leave what is there or, if it was never released, delete these lines from schemas/%s:\n%s",
			publishedFile, strings.Join(broken, "\n"))
	}
	return []byte(publishedHeading + strings.Join(lines, "\n") + "\n"), nil
}

func appendTypes(lines []string, in interface {
	Messages() protoreflect.MessageDescriptors
	Enums() protoreflect.EnumDescriptors
},
) []string {
	for _, enum := range each(in.Enums()) {
		for _, value := range each(enum.Values()) {
			lines = append(lines, fmt.Sprintf("value %s %d %s", nameOf(enum), value.Number(), value.Name()))
		}
	}
	for _, message := range each(in.Messages()) {
		for _, field := range each(message.Fields()) {
			lines = append(lines, fmt.Sprintf("field %s %d %s %s", nameOf(message), field.Number(), field.Name(), typeOf(field)))
		}
		lines = appendTypes(lines, message)
	}
	return lines
}

func typeOf(field protoreflect.FieldDescriptor) string {
	text := field.Kind().String()
	if field.Message() != nil {
		text = nameOf(field.Message())
	} else if field.Enum() != nil {
		text = nameOf(field.Enum())
	}
	switch {
	case field.Cardinality() == protoreflect.Repeated:
		return "repeated " + text
	case field.ContainingOneof() != nil:
		return text + " in " + string(field.ContainingOneof().Name())
	case field.HasPresence() && field.Message() == nil:
		return "optional " + text
	}
	return text
}
