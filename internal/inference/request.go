package inference

import (
	"errors"
	"fmt"

	"github.com/descent/descent/internal/advice"
	"github.com/descent/descent/internal/block"
	"github.com/descent/descent/internal/kernel"
	"github.com/descent/descent/internal/loss"
	"github.com/descent/descent/internal/store"
	"github.com/descent/descent/internal/trainer"
)

// ErrOneCluster reports rows that all belong to one cluster.
var ErrOneCluster = errors.New("clustered standard errors need at least two clusters")

// A Request is the kind of standard error that the user asked for.
type Request struct {
	Type     Type
	Clusters Clusters // nil unless the rows have cluster keys
}

// NewRequest checks a type against the loss and the data, and finds the clusters. All ranks must call it together.
func NewRequest[T kernel.Float](requested Type, function loss.Function, data *store.Data[T]) (r Request, err error) {
	clustered := data.HasKey(block.ClusterKey)
	if err := CheckType(requested, clustered); err != nil {
		return r, err
	}
	if requested == Classical && function.Family().Dispersion == loss.NoLikelihood {
		return r, advice.Invalid(TypeSetting, "the %s loss has no likelihood, so its standard errors cannot be classical; use %v", function.Kind, TypeSetting.To(Robust))
	}
	if requested != Auto {
		r.Type = requested
	}
	if !clustered {
		return r, nil
	}
	r.Clusters, err = findClusters(data)
	if err == nil && len(r.Clusters) < 2 {
		err = fmt.Errorf("%w, and %s has the same value in all %d rows", ErrOneCluster, describeClusterColumn(data), data.Rows())
	}
	return r, err
}

func describeClusterColumn[T kernel.Float](data *store.Data[T]) string {
	if name := data.Schema().KeyNames[block.ClusterKey]; name != "" {
		return fmt.Sprintf("the column %q", name)
	}
	return "the cluster key"
}

// CheckType refuses a type that cannot be requested, or that conflicts with clusters.
func CheckType(requested Type, clustered bool) error {
	switch {
	case requested != "" && requested != Auto && requested != Classical && requested != Robust:
		return advice.Invalid(TypeSetting, "unknown %v; choose %s, %s or %s", TypeSetting.To(requested), Auto, Classical, Robust)
	case requested == Classical && clustered:
		return advice.Invalid(TypeSetting, "%v conflicts with %v, which gives robust standard errors", TypeSetting.To(Classical), ClusterSetting)
	}
	return nil
}

// IsExplicit reports whether the user chose the kind, and so expects standard errors.
func (r *Request) IsExplicit() bool { return r.Type != "" || r.Clusters != nil }

// Refuse returns the error for an explicit request on a fit that has no standard errors, for the given reason, and nil for any other request.
func (r *Request) Refuse(reason string) error {
	if !r.IsExplicit() {
		return nil
	}
	setting := TypeSetting
	if r.Clusters != nil {
		setting = ClusterSetting
	}
	return advice.Invalid(setting, "%v does not apply, since %s", setting, reason)
}

// AddNotes notes standard errors that were requested and not computed, or that have too few clusters to be trusted.
func (r *Request) AddNotes(notes *trainer.Notes, computed bool) {
	const minClusters = 30 // below it, normal 95% intervals cover under about 93%
	switch {
	case r.IsExplicit() && !computed:
		notes.Addf("computed no standard errors, which need a fit that converged without a penalty, and more rows than parameters")
	case r.Clusters != nil && len(r.Clusters) < minClusters:
		notes.Addf("there are only %d clusters; with fewer than %d, clustered p-values and intervals overstate the precision", len(r.Clusters), minClusters)
	}
}
