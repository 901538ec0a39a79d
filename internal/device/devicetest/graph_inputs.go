package devicetest

import "github.com/descent/descent/internal/device"

// RowCount returns the number of rows of the trial's batch.
func (c *Trial) RowCount() int { return c.rows }

// InputData returns the data of the input that was declared at an index.
func (c *Trial) InputData(index int) *device.Input[float64] { return c.inputs[index] }
