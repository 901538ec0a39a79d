package converge

import "github.com/descent/descent/internal/problem"

// Terms. The gain is the fall in loss that the Newton step promises. The fall is that since the
// start. A parameter's scale is the largest magnitude that it has had. The span is a change in
// loss that is large near the iterate. All thresholds are relative, so none depends on units.

// tolerances are the thresholds that depend on the element type.
type tolerances struct {
	// A point is a minimum when the Newton step and its gain are this small.
	step       float64 // of each parameter
	zero       float64 // of the scale, for a parameter that tends to zero
	gainOfFall float64
	gainOfLoss float64

	stalledStep, stalledGain float64 // the same, once rounding has stopped all progress
	minEigenvalue            float64 // that differences can tell from zero, over its size without cancellation
	rounding                 float64 // of a parameter, if that can hide the slope of a valley; else 0
}

var (
	tolerances64 = tolerances{step: 1e-8, zero: 1e-12, gainOfFall: 1e-16, gainOfLoss: 1e-16, stalledStep: 1e-5, stalledGain: 1e-12, minEigenvalue: 1e-11}
	tolerances32 = tolerances{step: 3e-5, zero: 1e-6, gainOfFall: 1e-9, gainOfLoss: 1e-9, stalledStep: 2e-3, stalledGain: 1e-6, minEigenvalue: 1e-5, rounding: 3e-8}
)

func tolerancesOf(p *problem.Precision) *tolerances {
	if p.Bits == 32 {
		return &tolerances32
	}
	return &tolerances64
}

// SameMinimumTolerance is the relative distance within which two results are one minimum.
func SameMinimumTolerance(p *problem.Precision) float64 {
	return safetyFactor * tolerancesOf(p).stalledStep
}

// Factors by which a measurement must exceed its error.
const (
	safetyFactor       = 10  // to be trusted
	significanceFactor = 100 // to be reported as a fault
)

// When to test.
const (
	convexTriggerRatio               = 1e-4      // of the first gradient norm, under a convex tolerance
	minTriggerRatio, maxTriggerRatio = 1e-3, 0.3 // of the gradient norm at a test that failed
	gainUnderestimate                = 1000      // by which a quasi-Newton estimate of the gain may be low
	requiredPasses                   = 3         // of that estimate in a row, under a convex tolerance
	firstScaleUpdateStep             = 8         // before which the iterates are too erratic to set scales
	firstGrowthCheckStep             = 64
	minSteadyGrowth                  = 1.05 // of the norm of the iterate, over a doubling of the step count
	firstNewtonStep                  = 64   // from which a slow default method takes Newton steps
	minNewtonInterval                = 16
)

// The quadratic model.
const (
	maxDenseLen       = 48   // parameters up to which the whole Hessian is measured
	nearZeroRatio     = 1e-3 // of its scale, below which a parameter is near zero
	tinyScaleRatio    = 1e-4 // of the largest scale, below which one may be mere rounding error
	tinyScaleGrowth   = 1e6
	minDifferenceKept = 100 // a difference step that bounds shorten by more than this factor is discarded

	minCGIterations, cgCheckInterval = 60, 20
	maxCGIterations                  = 200 // or the steps of the run, if those are more
	maxCGIterationsPerParameter      = 10
	minCGGainGrowth                  = 1.05 // over one interval, for the iteration to go on
	cgResidualFactor                 = 1000 // times the squared forward step: the squared residual at which it ends
	minRandomComponent               = 1e-4 // the square of a random vector's component, over its mean, that is improbably small
	minDiagonalStep, diagonalDivisor = 1e-3, 8
)

// Checks of the model against the loss.
const (
	maxFallOfSpan       = 1e4  // after a very distant start, any gain is small beside the fall
	plateauStep         = 1e-3 // of the scales: a Newton step this long that gains nothing
	tinyParameterEffect = 1e6  // times the gain and noise: the rise that shows that a tiny parameter matters
	tinyParameterSpan   = 1e-4
	minNewtonFraction   = 1e-4
	vanishingRatio      = 1e-5 // of its scale, below which a parameter is tried at zero
	vanishingLossRatio  = 1e-6 // of the loss, that must result
	minorComponentRatio = 1e-3 // of the largest component of a ray, below which one is dropped
	minRayLength        = 1e6  // of the iterate's size, for a ray to count as infinite
	minLastFallRatio    = 1e-3 // of the fall along a ray: its last part, if the loss has no lower bound
	rayAcceleration     = 1.5
	typicalScaleDivisor = 10 // a parameter near zero is perturbed as if it were its scale over this

	minLinearGrowth, maxLinearGrowth = 3, 5 // of the change in loss, over a step four times as long
	gradientNoiseRatio               = 0.01 // of the gradient norm: a difference between two evaluations that is no rounding

	kinkTolerance           = 1e-6 // on the least mean of nearby gradients, over the largest
	kinkDistanceRatio       = 16
	kinkSamplesPerParameter = 50
	coordinateStep          = 1e-3
	poleGradientGrowth      = 1e12 // over the first norm
	poleFallRatio           = 0.3
)

// The search for a lower point along directions of low curvature.
const (
	eigenvectorProbeLength  = 1e-2
	maxValleys, maxMixtures = 6, 2
	firstValleyStepDivisor  = 1024 // of the parameters' sizes
	maxValleyLength         = 1.5  // of their scales
	valleyStepGrowth        = 4
	maxLostRatio            = 256 // of the first step: a valley floor that is lost sooner is too narrow to follow
	levelLengthDivisor      = 8   // of the longest step: a valley that is level that far counts as level
	edgeRiseFactor          = 300 // times the margin, at which the bisection of the end of a plateau stops
	minShrinkFraction       = 1e-7
	driftRatio              = 30 // of the start's magnitude
	roughnessSamples        = 4
	maxFloorEvaluations     = 25
	floorRelativeTolerance  = 0.01
	floorMarginDivisor      = 100
	perturbationLength      = 1e-2
	minDescentEvaluations   = 100
)

// The descents along a valley that the precision cannot resolve.
const (
	nearFloorDistance, farFloorDistance   = 1e-2, 0.5 // of the parameters' sizes
	exactZeroRatio                        = 1e-6      // of the margin: a loss below this is an exact zero
	floorDistanceGrowth, maxFloorDistance = 16, 128
	minLevelLossRatio                     = 30 // of the margin: a smaller loss may lose a large part of itself along a valley that seems level
	roughnessUlps                         = 2
	maxRiseAsymmetry                      = 0.4  // twice the offset of the minimum over the near distance
	returnedRatio                         = 0.25 // of that distance
	resolvedLossRatio                     = 1e-4 // of the loss: a margin below this leaves no fall that matters
)

// Divergence and stalls.
const (
	// PlannerStallSteps is the number of steps without progress at which a method with its own estimate of the gain has stalled.
	PlannerStallSteps = 12

	minStallSteps, maxStallSteps, stallStepDivisor = 200, 1000, 8
	oscillationPeriods, maxOscillationSteps        = 40, 1e9

	longFallSteps, longRiseSteps = 100, 20
	steepGradientGrowth          = 1e6
	unboundedLossGrowth          = 1e10
	// A run has diverged when its loss is this many times its range above the first, for this many steps.
	divergedFactor, divergedSteps = 1e12, 3
	risingFactor, risingSteps     = 10, 10 // the same, when it ends

	// WindowSteps is the number of batches whose losses are judged together.
	WindowSteps = 32

	batchDivergedFactor, batchRecoveryFactor = 1e3, 3
	minOutliers                              = 3
	maxOutlierFraction                       = 0.75
)

// Advice on the learning rate and the gradient.
const (
	unstableRateRatio, smallRateRatio = 0.995, 0.01 // of the stability limit
	unconvergedNormRatio              = 1e-5
	minSlowSteps, minSlowBudget       = 1024, 100_000
	slowNormRatio, slowAlignment      = 0.9, 0.1
	slopeAgreement, slopeTolerance    = 0.1, 0.5
)

// The positions in the probe stream of random numbers.
const (
	powerIterationDraw = 0
	curvatureDraw      = 1
	roughnessDraw      = 2
	mixtureDraw        = 4
	zeroGradientDraw   = 5
	diagonalDraw       = 6
	perturbationDraw   = 7
)
