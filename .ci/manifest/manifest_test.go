// Package manifest_test checks the Kubernetes manifest of docs/operations.md against
// Kubernetes' own types. It is a module of its own, since those are large.
package manifest_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

func manifest(t *testing.T) string {
	page, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1])
}

// decode refuses unknown kinds, unknown or repeated fields, and values of the wrong type.
func decode(text string) (objects []runtime.Object, err error) {
	scheme, kinds := runtime.NewScheme(), runtime.NewSchemeBuilder(apps.AddToScheme, core.AddToScheme, policy.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(text, "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func TestAMisspeltFieldIsRefused(t *testing.T) {
	if _, err := decode(strings.Replace(manifest(t), "mountPath", "mountpath", 1)); err == nil {
		t.Error("it is accepted")
	}
}

func TestTheManifestDecodesAndItsNamesAgree(t *testing.T) {
	objects, err := decode(manifest(t))
	if err != nil {
		t.Fatal(err)
	}
	members, clients := objects[0].(*core.Service), objects[1].(*core.Service)
	budget, set := objects[2].(*policy.PodDisruptionBudget), objects[3].(*apps.StatefulSet)
	pod := set.Spec.Template
	kv := pod.Spec.Containers[0]
	args := strings.Join(kv.Args, " ")
	need := func(ok bool, format string, args ...any) {
		t.Helper()
		if !ok {
			t.Errorf(format, args...)
		}
	}

	for _, selector := range []map[string]string{members.Spec.Selector, clients.Spec.Selector, budget.Spec.Selector.MatchLabels, set.Spec.Selector.MatchLabels} {
		need(len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels)), "%v does not select the pods", selector)
	}
	need(set.Spec.ServiceName == members.Name && members.Spec.ClusterIP == core.ClusterIPNone && members.Spec.PublishNotReadyAddresses &&
		set.Spec.PodManagementPolicy == apps.ParallelPodManagement, "members cannot find each other before they are ready")
	for i := range *set.Spec.Replicas {
		name := fmt.Sprintf("%s-%d.%s:", set.Name, i, members.Name)
		need(strings.Contains(args, name), "the join list lacks %s", name)
	}
	for _, port := range slices.Concat(members.Spec.Ports, clients.Spec.Ports) {
		need(slices.Contains(kv.Ports, core.ContainerPort{Name: port.Name, ContainerPort: port.Port}) &&
			strings.Contains(args, fmt.Sprint("=0.0.0.0:", port.Port)), "nothing listens on the port %s", port.Name)
	}
	for _, variable := range regexp.MustCompile(`\$\((\w+)\)`).FindAllStringSubmatch(args, -1) {
		need(slices.ContainsFunc(kv.Env, func(e core.EnvVar) bool { return e.Name == variable[1] }), "%s is not set", variable[1])
	}
	volumes := []string{set.Spec.VolumeClaimTemplates[0].Name}
	for _, v := range pod.Spec.Volumes {
		volumes = append(volumes, v.Name)
	}
	for _, path := range regexp.MustCompile(`=(/[^/]+)/`).FindAllStringSubmatch(args, -1) {
		need(slices.ContainsFunc(kv.VolumeMounts, func(m core.VolumeMount) bool {
			return m.MountPath == path[1] && slices.Contains(volumes, m.Name)
		}), "no volume is mounted at %s", path[1])
	}
}
