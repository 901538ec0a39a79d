package descent

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/descent/descent/internal/device"
	"github.com/descent/descent/internal/device/cpu"
	"github.com/descent/descent/internal/vector"
)

// remoteDevice is a back end whose buffers do not share the host's memory. It counts transfers.
type remoteDevice struct {
	*regression[float64]
	inner     cpu.Vectors[float64]
	transfers int
	runsLeft  int // of kernels, until one fails
}

type remoteBuffer struct {
	device.Buffer[float64]
	device *remoteDevice
}

type remoteKernel struct {
	device.Kernel[float64]
	device *remoteDevice
}

type buffer = device.Buffer[float64]

var errDevice = errors.New("device fault")

func newRemoteDevice(data *regression[float64]) *remoteDevice {
	d := &remoteDevice{regression: data, inner: cpu.Vectors[float64]{Space: &vector.Space[float64]{}}, runsLeft: -1}
	d.inner.Space.Init(len(data.rows[0]), nil, 1)
	return d
}

func unwrap(b buffer) buffer { return b.(remoteBuffer).Buffer }

func (b remoteBuffer) Upload(src []float64) error {
	b.device.transfers++
	return b.Buffer.Upload(src)
}

func (b remoteBuffer) Download(dst []float64) error {
	b.device.transfers++
	return b.Buffer.Download(dst)
}

func (k remoteKernel) Run(x, grad buffer) error {
	k.device.runsLeft--
	if k.device.runsLeft == 0 {
		return errDevice
	}
	return k.Kernel.Run(unwrap(x), unwrap(grad))
}

func (d *remoteDevice) Device() (device.Objective[float64], device.Vectors[float64]) { return d, d }

func (d *remoteDevice) EvaluateBuffers(x, grad buffer) (float64, error) {
	return d.Evaluate(cpu.Data(unwrap(x)), cpu.Data(unwrap(grad))), nil
}

func (d *remoteDevice) Allocate() (buffer, error) {
	b, err := d.inner.Allocate()
	return remoteBuffer{b, d}, err
}

func (d *remoteDevice) Zero(x buffer)                  { d.inner.Zero(unwrap(x)) }
func (d *remoteDevice) Copy(dst, src buffer)           { d.inner.Copy(unwrap(dst), unwrap(src)) }
func (d *remoteDevice) Scale(a float64, x buffer)      { d.inner.Scale(a, unwrap(x)) }
func (d *remoteDevice) Axpy(a float64, x, y buffer)    { d.inner.Axpy(a, unwrap(x), unwrap(y)) }
func (d *remoteDevice) Norm(x buffer) (float64, error) { return d.inner.Norm(unwrap(x)) }

func (d *remoteDevice) Axpby(a float64, x buffer, b float64, y buffer) {
	d.inner.Axpby(a, unwrap(x), b, unwrap(y))
}

func (d *remoteDevice) CompileUpdate(update device.Update[float64]) (device.Kernel[float64], error) {
	update.State = slices.Clone(update.State)
	for i, b := range update.State {
		update.State[i] = unwrap(b)
	}
	kernel, err := d.inner.CompileUpdate(update)
	return remoteKernel{kernel, d}, err
}

var deviceMethods = []Option{GD{}, Nesterov{}, AdaGrad{}, RMSProp{}, Adam{}, AdamW{}, Muon{}, Prodigy{}, GD{Rate: 30}}

func TestDeviceRunEqualsHostRun(t *testing.T) {
	data, x0 := newRegression[float64](40, 6), slices.Repeat(vec(1), 6)
	validation := Validation[float64]{Loss: func(x []float64) float64 { return x[0] * x[0] }}
	for _, method := range deviceMethods {
		for _, extra := range [][]Option{
			{WeightDecay{Rate: 0.1}, Clip(1), Accumulate(2), MovingAverage(0.9)},
			{validation, TolStep(1e-3), Recover()},
		} {
			var hostPath, devicePath [][]float64
			opts := append([]Option{method, Batch(4), Steps(100)}, extra...)
			expected := solve(t, data, x0, append(opts, recordPath(&hostPath))...)
			observed := solve(t, newRemoteDevice(data), x0, append(opts, recordPath(&devicePath))...)
			unobserved := solve(t, newRemoteDevice(data), x0, opts...)
			for _, got := range []Result[float64]{observed, unobserved} {
				if !slices.Equal(got.X, expected.X) || got.Loss != expected.Loss || got.Reason != expected.Reason || !reflect.DeepEqual(hostPath, devicePath) {
					t.Errorf("%T: %+v\nexpected %+v", method, got, expected)
				}
			}
			testResume(t, newRemoteDevice(data), x0, []int{7}, opts...)
		}
	}
}

func TestDeviceStepsTransferNothing(t *testing.T) {
	for _, method := range deviceMethods {
		countTransfers := func(steps int) int {
			d := newRemoteDevice(newRegression[float64](40, 6))
			solve(t, d, make([]float64, 6), method, Batch(4), Steps(steps), WeightDecay{Rate: 0.01}, Clip(0.01), Accumulate(2), MovingAverage(0.9))
			return d.transfers
		}
		if short, long := countTransfers(10), countTransfers(200); short != long || short == 0 {
			t.Errorf("%T: %d transfers in 10 steps and %d in 200", method, short, long)
		}
	}
}

func TestDeviceFaultIsAnError(t *testing.T) {
	d := newRemoteDevice(newRegression[float64](40, 6))
	d.runsLeft = 5
	res, err := MinimizeObjective(t.Context(), d, make([]float64, 6), Batch(4))
	if !errors.Is(err, errDevice) || res.Status != Failed || res.Steps != 4 {
		t.Errorf("%+v, %v", res, err)
	}
}
