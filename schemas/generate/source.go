package main

import (
	"context"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// source is what everything is generated from.
type source struct {
	files linker.Files
	calls []call
}

type call struct {
	name, comment     string
	request, response protoreflect.MessageDescriptor
}

func readSource(ctx context.Context, dir string) (*source, error) {
	var paths []string
	err := fs.WalkDir(os.DirFS(dir), "ballast", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".proto") {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	compiler := protocompile.Compiler{
		Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{dir}}), SourceInfoMode: protocompile.SourceInfoStandard,
	}
	s := &source{}
	if s.files, err = compiler.Compile(ctx, paths...); err != nil {
		return nil, err
	}
	goFiles, err := filepath.Glob(filepath.Join(dir, "..", "pkg", "api", "*.go"))
	for _, path := range goFiles {
		if err == nil {
			err = s.readCalls(path)
		}
	}
	return s, err
}

// message returns nil for a name that is not one.
func (s *source) message(name string) protoreflect.MessageDescriptor {
	found, _ := s.files.AsResolver().FindDescriptorByName(protoreflect.FullName("ballast.v1." + name))
	message, _ := found.(protoreflect.MessageDescriptor)
	return message
}

// readCalls finds each `Name = Method[*pb.Request, *pb.Response]{"name"}`, so that no second list of the calls can fall behind.
func (s *source) readCalls(path string) error {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
	if err != nil {
		return err
	}
	for node := range ast.Preorder(file) {
		spec, ok := node.(*ast.ValueSpec)
		if !ok || len(spec.Values) != 1 {
			continue
		}
		var words []string
		for part := range ast.Preorder(spec.Values[0]) {
			switch part := part.(type) {
			case *ast.Ident:
				if part.Name != "pb" && part.Name != "Name" {
					words = append(words, part.Name)
				}
			case *ast.BasicLit:
				words = append(words, part.Value)
			}
		}
		if len(words) == 0 || words[0] != "Method" {
			continue
		}
		name, err := strconv.Unquote(words[len(words)-1])
		if err != nil || len(words) != 4 || s.message(words[1]) == nil || s.message(words[2]) == nil {
			return fmt.Errorf(`%s: write %s as Method[*pb.Request, *pb.Response]{"name"}`, path, spec.Names[0])
		}
		s.calls = append(s.calls, call{name, spec.Doc.Text(), s.message(words[1]), s.message(words[2])})
	}
	return nil
}

func comment(on protoreflect.Descriptor) string {
	return on.ParentFile().SourceLocations().ByDescriptor(on).LeadingComments
}

// described adds comments to an object, if there are any.
func described(to object, comments ...string) object {
	if text := strings.Join(strings.Fields(strings.Join(comments, " ")), " "); text != "" {
		to["description"] = text
	}
	return to
}

// each is for the lists of package protoreflect.
func each[T any](list interface {
	Len() int
	Get(int) T
},
) []T {
	all := make([]T, list.Len())
	for i := range all {
		all[i] = list.Get(i)
	}
	return all
}
