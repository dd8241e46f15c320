package cri

import (
	"context"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-run/proa/internal/runtime/image"
)

// Images is CRI's ImageService.
type Images struct {
	api.UnimplementedImageServiceServer
	Store *image.Store
}

// ListImages lists every image, or the one that the filter names.
func (s Images) ListImages(_ context.Context, req *api.ListImagesRequest) (*api.ListImagesResponse, error) {
	resp := &api.ListImagesResponse{}
	if ref := req.GetFilter().GetImage().GetImage(); ref != "" {
		if img, found := s.Store.Get(ref); found {
			resp.Images = append(resp.Images, DescribeImage(img))
		}
		return resp, nil
	}
	for _, img := range s.Store.List() {
		resp.Images = append(resp.Images, DescribeImage(img))
	}
	return resp, nil
}

// ImageStatus describes an image. For one that is missing, the answer holds none.
func (s Images) ImageStatus(_ context.Context, req *api.ImageStatusRequest) (*api.ImageStatusResponse, error) {
	img, found := s.Store.Get(req.GetImage().GetImage())
	if !found {
		return &api.ImageStatusResponse{}, nil
	}
	return &api.ImageStatusResponse{Image: DescribeImage(img)}, nil
}

// PullImage fetches an image, unless a user loaded one of that name.
func (s Images) PullImage(ctx context.Context, req *api.PullImageRequest) (*api.PullImageResponse, error) {
	auth, err := credentials(req.Auth)
	if err != nil {
		return nil, err
	}
	img, err := s.Store.Pull(ctx, req.GetImage().GetImage(), auth)
	return &api.PullImageResponse{ImageRef: img.ID}, err
}

// RemoveImage removes an image with all its names. A missing one is no error.
func (s Images) RemoveImage(_ context.Context, req *api.RemoveImageRequest) (*api.RemoveImageResponse, error) {
	if err := s.Store.Remove(req.GetImage().GetImage()); err != nil && !errors.Is(err, image.ErrNotFound) {
		return nil, err
	}
	return &api.RemoveImageResponse{}, nil
}

func credentials(given *api.AuthConfig) (authn.AuthConfig, error) {
	auth := authn.AuthConfig{
		Username: given.GetUsername(), Password: given.GetPassword(),
		IdentityToken: given.GetIdentityToken(), RegistryToken: given.GetRegistryToken(),
	}
	if auth.Username == "" && given.GetAuth() != "" {
		pair, err := base64.StdEncoding.DecodeString(given.Auth)
		var found bool
		if auth.Username, auth.Password, found = strings.Cut(string(pair), ":"); err != nil || !found {
			return auth, invalid(`the registry credentials' "auth" is not USER:PASSWORD in base64`)
		}
	}
	return auth, nil
}

// DescribeImage puts an image in CRI's terms. A loaded one is pinned, since no registry could give it back.
func DescribeImage(img image.Image) *api.Image {
	out := &api.Image{
		Id: img.ID, RepoTags: img.Tags, RepoDigests: img.Digests, Size: uint64(img.Size), Pinned: img.Loaded,
		Spec: &api.ImageSpec{Image: img.ID},
	}
	who, _, _ := strings.Cut(img.Config.User, ":")
	if uid, err := strconv.ParseInt(who, 10, 64); err == nil {
		out.Uid = &api.Int64Value{Value: uid}
	} else {
		out.Username = who
	}
	return out
}
