package model

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Storage holds claims, volumes and what limits them.
type Storage struct {
	Claims  map[Key]*corev1.PersistentVolumeClaim
	Volumes map[string]*corev1.PersistentVolume
	// Unbound holds the volumes that are not yet Bound, by class and name.
	Unbound    map[string]map[string]*corev1.PersistentVolume
	Classes    map[string]*storagev1.StorageClass
	CSINodes   map[string]*storagev1.CSINode
	Drivers    map[string]*storagev1.CSIDriver
	Capacities map[Key]*storagev1.CSIStorageCapacity
	// Attachments is by node and name.
	Attachments map[string]map[string]*storagev1.VolumeAttachment
	// Users holds the pods on nodes that use each claim.
	Users map[Key]map[*Pod]struct{}

	promises map[Key]*promise
	promised map[string]Key
}

// Binding is what an unbound claim gets when its pod goes to a node.
type Binding struct {
	Claim *corev1.PersistentVolumeClaim
	// Volume is nil if one is to be provisioned for Node.
	Volume *corev1.PersistentVolume
	Node   string
}

// ClaimKey names the claim.
func (b Binding) ClaimKey() Key { return Key{Namespace: b.Claim.Namespace, Name: b.Claim.Name} }

// promise is a binding that is being written, for some number of pods.
type promise struct {
	Binding
	pods int
}

func newStorage() Storage {
	return Storage{
		Claims: map[Key]*corev1.PersistentVolumeClaim{}, Volumes: map[string]*corev1.PersistentVolume{},
		Unbound: map[string]map[string]*corev1.PersistentVolume{}, Classes: map[string]*storagev1.StorageClass{},
		CSINodes: map[string]*storagev1.CSINode{}, Drivers: map[string]*storagev1.CSIDriver{},
		Capacities: map[Key]*storagev1.CSIStorageCapacity{}, Attachments: map[string]map[string]*storagev1.VolumeAttachment{},
		Users: map[Key]map[*Pod]struct{}{}, promises: map[Key]*promise{}, promised: map[string]Key{},
	}
}

func (s *Storage) apply(key Key, obj metav1.Object, exists bool) (change Change, known bool) {
	change.Kind = StorageChanged
	switch obj := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		keep(s.Claims, key, obj, exists)
		change.Claim = key
	case *corev1.PersistentVolume:
		if old := s.Volumes[key.Name]; old != nil {
			takeFrom(s.Unbound, storagehelpers.GetPersistentVolumeClass(old), key.Name)
		}
		if keep(s.Volumes, key.Name, obj, exists); exists && obj.Status.Phase != corev1.VolumeBound {
			putIn(s.Unbound, storagehelpers.GetPersistentVolumeClass(obj), key.Name, obj)
		}
	case *storagev1.StorageClass:
		keep(s.Classes, key.Name, obj, exists)
	case *storagev1.CSINode:
		keep(s.CSINodes, key.Name, obj, exists)
	case *storagev1.CSIDriver:
		keep(s.Drivers, key.Name, obj, exists)
	case *storagev1.CSIStorageCapacity:
		keep(s.Capacities, key, obj, exists)
	case *storagev1.VolumeAttachment:
		if takeFrom(s.Attachments, obj.Spec.NodeName, key.Name); exists {
			putIn(s.Attachments, obj.Spec.NodeName, key.Name, obj)
		}
	default:
		return change, false
	}
	return change, true
}

func (s *Storage) count(p *Pod, sign int32) {
	for _, name := range p.Claims {
		if key := (Key{Namespace: p.Object.Namespace, Name: name}); sign > 0 {
			putIn(s.Users, key, p, struct{}{})
		} else {
			takeFrom(s.Users, key, p)
		}
	}
}

// Claim returns one of a pod's claims, or nil.
func (s *Storage) Claim(p *Pod, name string) *corev1.PersistentVolumeClaim {
	return s.Claims[Key{Namespace: p.Object.Namespace, Name: name}]
}

// Promised returns the binding that is being written for a claim.
func (s *Storage) Promised(claim Key) (Binding, bool) {
	if p := s.promises[claim]; p != nil {
		return p.Binding, true
	}
	return Binding{}, false
}

// Spoken reports whether a volume is promised to a claim.
func (s *Storage) Spoken(volume string) bool {
	_, promised := s.promised[volume]
	return promised
}

// Promise keeps bindings from other pods until Release.
func (c *Cluster) Promise(bindings []Binding) {
	s := &c.Storage
	for _, b := range bindings {
		key := b.ClaimKey()
		if s.promises[key] == nil {
			s.promises[key] = &promise{Binding: b}
			if b.Volume != nil {
				s.promised[b.Volume.Name] = key
			}
		}
		s.promises[key].pods++
	}
}

// Release ends a Promise, kept or not.
func (c *Cluster) Release(bindings []Binding) {
	s := &c.Storage
	for _, b := range bindings {
		p := s.promises[b.ClaimKey()]
		if p.pods--; p.pods > 0 {
			continue
		}
		delete(s.promises, b.ClaimKey())
		if p.Volume != nil {
			delete(s.promised, p.Volume.Name)
		}
		c.announce(Change{Kind: StorageChanged})
	}
}
