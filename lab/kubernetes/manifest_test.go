// Package kubernetes_test checks deploy/kubernetes as far as can be done without a cluster.
package kubernetes_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

const folder = "../../deploy/kubernetes/"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type manifest struct {
	service core.Service
	budget  policy.PodDisruptionBudget
	nodes   apps.StatefulSet
}

// decode refuses what the API server would: unknown kinds, and unknown or repeated fields.
func decode(text string) (m manifest, err error) {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(core.AddToScheme, policy.AddToScheme, apps.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return m, err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(text, "\n---\n") {
		object, kind, err := decoder.Decode([]byte(document), nil, nil)
		if err != nil {
			return m, err
		}
		switch object := object.(type) {
		case *core.Service:
			m.service = *object
		case *policy.PodDisruptionBudget:
			m.budget = *object
		case *apps.StatefulSet:
			m.nodes = *object
		default:
			return m, fmt.Errorf("unexpected %v", kind)
		}
	}
	return m, nil
}

func load(t *testing.T) (manifest, string) {
	t.Helper()
	text, err := os.ReadFile(folder + "nodes.yaml")
	require.NoError(t, err)
	m, err := decode(string(text))
	require.NoError(t, err)
	return m, string(text)
}

// hostName is the name that Kubernetes gives a pod of the set within its namespace.
func (m manifest) hostName(ordinal int32) string {
	return fmt.Sprintf("%s-%d.%s", m.nodes.Name, ordinal, m.nodes.Spec.ServiceName)
}

func TestDecodingIsStrict(t *testing.T) {
	_, text := load(t)
	_, err := decode(strings.Replace(text, "readinessProbe", "readinessprobe", 1))
	require.ErrorContains(t, err, "unknown field")
}

func TestTheObjectsFitTogether(t *testing.T) {
	m, _ := load(t)
	set, pod := m.nodes.Spec, m.nodes.Spec.Template
	apart := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
	require.Equal(t, core.LabelHostname, apart.TopologyKey)
	for _, selector := range []map[string]string{
		m.service.Spec.Selector, m.budget.Spec.Selector.MatchLabels, set.Selector.MatchLabels, apart.LabelSelector.MatchLabels,
	} {
		require.Equal(t, pod.Labels, selector)
	}
	require.Equal(t, m.service.Name, set.ServiceName)
	require.Equal(t, core.ClusterIPNone, m.service.Spec.ClusterIP)
	require.Equal(t, 1, m.budget.Spec.MaxUnavailable.IntValue())

	// The rollout on containers assumes these.
	require.True(t, m.service.Spec.PublishNotReadyAddresses)
	require.Equal(t, apps.ParallelPodManagement, set.PodManagementPolicy)
	require.Equal(t, apps.StatefulSetUpdateStrategy{Type: apps.RollingUpdateStatefulSetStrategyType}, set.UpdateStrategy)

	var names []string
	for ordinal := range *set.Replicas {
		names = append(names, m.hostName(ordinal))
	}
	require.Contains(t, pod.Spec.Containers[0].Env, core.EnvVar{Name: "REDLOCK_NODES", Value: strings.Join(names, ",")})
}
