package dynamics_test

import (
	"context"
	"fmt"

	"github.com/descent/descent"
	"github.com/descent/descent/dynamics"
)

func quadratic(x, grad []float64) float64 {
	grad[0], grad[1] = x[0], 25*x[1]
	return (x[0]*x[0] + 25*x[1]*x[1]) / 2
}

func ExampleMonitor() {
	var monitor dynamics.Monitor
	_, err := descent.Minimize(context.Background(), quadratic, []float64{1, 1}, descent.GD{Rate: 0.1}, dynamics.Attach[float64](&monitor))
	if err != nil {
		fmt.Println(monitor.Findings[0])
	}
	// Output: The rate 0.1 is above the stable limit 0.08; use {Rate: 0.04}.
}

func ExampleSurface() {
	surface, err := dynamics.At(context.Background(), descent.Func[float64](quadratic), []float64{0, 0})
	if err != nil {
		panic(err)
	}
	c := surface.Curvature()
	rate, momentum := c.BestMomentum()
	fmt.Printf("%s, condition %.3g, stable below %.3g, fastest at %.3g with momentum %.3g\n", surface.Kind(), c.Condition(), c.StableRate(), rate, momentum)
	// Output: minimum, condition 25, stable below 0.08, fastest at 0.111 with momentum 0.444
}
