package api

import (
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Marshal encodes a message for a content type.
func Marshal(contentType string, message proto.Message) ([]byte, error) {
	if contentType == Protobuf {
		return proto.Marshal(message)
	}
	options := protojson.MarshalOptions{UseProtoNames: true}
	if data, err := options.Marshal(message); err == nil {
		return data, nil
	}
	// JSON has no way to carry a name that is not UTF-8, and one such name must not cost everyone their listing.
	message = proto.Clone(message)
	mendText(message.ProtoReflect())
	return options.Marshal(message)
}

// mendText puts U+FFFD in place of the bytes that are not UTF-8.
func mendText(message protoreflect.Message) {
	mend := func(value protoreflect.Value) protoreflect.Value {
		switch inner := value.Interface().(type) {
		case string:
			return protoreflect.ValueOfString(strings.ToValidUTF8(inner, "\uFFFD"))
		case protoreflect.Message:
			mendText(inner)
		}
		return value
	}
	for field, value := range message.Range {
		if !field.IsList() {
			message.Set(field, mend(value))
			continue
		}
		for i := range value.List().Len() {
			value.List().Set(i, mend(value.List().Get(i)))
		}
	}
}

// maxNesting bounds how deep messages may lie inside one another.
const maxNesting = 200

// Unmarshal decodes a message of a content type. An empty body is an empty message.
func Unmarshal(contentType string, data []byte, message proto.Message) error {
	if contentType == Protobuf || len(data) == 0 {
		return proto.UnmarshalOptions{RecursionLimit: maxNesting}.Unmarshal(data, message)
	}
	return protojson.UnmarshalOptions{RecursionLimit: maxNesting}.Unmarshal(data, message)
}
