package importer

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/qatkit/qatkit/onnx/internal/pb"
)

func TestModulePathsComeFromNameScopes(t *testing.T) {
	scopes := &pb.Entry{Key: new("pkg.torch.onnx.name_scopes"), Value: new("['', 'layer1', 'layer1.0', 'layer1.0.relu', 'relu_1']")}
	path, _ := modulePath(&pb.Node{Name: new("node_relu_1"), Metadata: []*pb.Entry{scopes}})
	assert.Equal(t, "layer1.0.relu", path)
}
