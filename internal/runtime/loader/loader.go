// Package loader carries a user's images to the runtime, for which CRI has no call.
//
// It is a second gRPC service on the runtime's socket. The client reads the files with its own rights and sends
// their bytes, so the runtime, which is root, never opens a path that a client names.
package loader

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The service is made of messages that exist already, so it needs no generated code:
//
//	rpc Load(stream BytesValue) returns (ListImagesResponse)  // Options travel as metadata
//	rpc Untag(StringValue) returns (Empty)
//	rpc Lend(StringValue) returns (stream BytesValue)         // one message; the loan ends with the call
const (
	service = "proa.images.v1.Loader"

	nameKey      = "name-bin"
	fileNameKey  = "file-name-bin"
	directoryKey = "directory"
)

// Options says what is known about a stream besides its bytes.
type Options struct {
	Name      string // for the image, in place of any in the stream
	FileName  string // the last element of the path that the stream came from
	Directory bool   // the stream is a tar of a directory
}

// A Server does the work of the service.
type Server interface {
	Load(ctx context.Context, r io.Reader, opts Options) ([]*api.Image, error)
	Untag(ref string) error
	// Lend describes an image to another runtime of the machine, and keeps its files until release.
	Lend(ref string) (description []byte, release func(), err error)
}

// Register adds the service to a gRPC server.
func Register(to *grpc.Server, s Server) {
	to.RegisterService(&grpc.ServiceDesc{
		ServiceName: service,
		HandlerType: (*Server)(nil),
		Methods:     []grpc.MethodDesc{{MethodName: "Untag", Handler: serveUntag}},
		Streams:     []grpc.StreamDesc{{StreamName: "Load", Handler: serveLoad, ClientStreams: true}, {StreamName: "Lend", Handler: serveLend, ServerStreams: true}},
	}, s)
}

func serveUntag(s any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	var ref wrapperspb.StringValue
	if err := decode(&ref); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.(Server).Untag(ref.Value)
}

func serveLend(s any, stream grpc.ServerStream) error {
	var ref wrapperspb.StringValue
	if err := stream.RecvMsg(&ref); err != nil {
		return err
	}
	description, release, err := s.(Server).Lend(ref.Value)
	if err != nil {
		return err
	}
	defer release()
	if err = stream.SendMsg(wrapperspb.Bytes(description)); err == nil {
		<-stream.Context().Done()
	}
	return err
}

func serveLoad(s any, stream grpc.ServerStream) error {
	header := func(key string) string {
		if values := metadata.ValueFromIncomingContext(stream.Context(), key); len(values) > 0 {
			return values[0]
		}
		return ""
	}
	opts := Options{Name: header(nameKey), FileName: header(fileNameKey), Directory: header(directoryKey) == "true"}
	images, err := s.(Server).Load(stream.Context(), &chunkReader{stream: stream}, opts)
	if err != nil {
		return err
	}
	return stream.SendMsg(&api.ListImagesResponse{Images: images})
}

// chunkReader ends with io.EOF only if the client said that it had sent everything.
type chunkReader struct {
	stream grpc.ServerStream
	chunk  wrapperspb.BytesValue
	err    error
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.chunk.Value) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.err = r.stream.RecvMsg(&r.chunk)
	}
	n := copy(p, r.chunk.Value)
	r.chunk.Value = r.chunk.Value[n:]
	return n, nil
}
