package api

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Marshal encodes a message for a content type.
func Marshal(contentType string, message proto.Message) ([]byte, error) {
	if contentType == Protobuf {
		return proto.Marshal(message)
	}
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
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
