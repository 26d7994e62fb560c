package revision

import (
	"encoding/binary"
	"hash/fnv"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
)

// Hash names a template. A workload raises its collision count when the name is taken by another.
func Hash(template *corev1.PodTemplateSpec, collisions *int32) string {
	encoded, _ := template.Marshal() // it sorts maps, and fails for no template
	h := fnv.New32a()
	h.Write(binary.LittleEndian.AppendUint32(encoded, uint32(ptr.Deref(collisions, 0))))
	return rand.SafeEncodeString(strconv.FormatUint(uint64(h.Sum32()), 10))
}

// Name joins a workload's name and a hash into a name that is not too long.
func Name(workload, hash string) string {
	const maxName = 253
	return workload[:min(len(workload), maxName-1-len(hash))] + "-" + hash
}
