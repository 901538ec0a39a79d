package cli

import (
	"fmt"
	"math"
	"math/rand/v2"
)

// An exampleTable generates rows, whose first cell is an identifier from 1.
type exampleTable struct {
	header string
	// newGenerator returns a function that is called for each id in order.
	newGenerator func(random *rand.Rand) func(id int) string
}

var exampleTables = map[string]exampleTable{
	"houses":    {"id,area,rooms,age,district,viewings,sold,price", independentRows(exampleHouse)},
	"policies":  {"policy,years,age,region,vehicle,claims,cost", independentRows(examplePolicy)},
	"wages":     {"worker,firm,education,age,gender,union,wage", newWageGenerator},
	"customers": {"customer_id,months,contract,monthly_fee,support_calls,churn", independentRows(exampleCustomer)},
}

func independentRows(generate func(random *rand.Rand, id int) string) func(*rand.Rand) func(int) string {
	return func(random *rand.Rand) func(int) string {
		return func(id int) string { return generate(random, id) }
	}
}

func drawPoisson(random *rand.Rand, mean float64) (count int) {
	for time := random.ExpFloat64(); time < mean; time += random.ExpFloat64() {
		count++
	}
	return count
}

// drawLabel returns yes with the probability that the logit gives, and otherwise no.
func drawLabel(random *rand.Rand, logit float64) string {
	if random.Float64() < 1/(1+math.Exp(-logit)) {
		return "yes"
	}
	return "no"
}

func exampleHouse(random *rand.Rand, id int) string {
	districts := []string{"centre", "harbour", "hills", "suburb"}
	premiums := []float64{60_000, 35_000, 20_000, 0}
	district := random.IntN(len(districts))
	area := math.Round(90 * math.Exp(0.35*random.NormFloat64()))
	rooms := max(1, math.Round(area/28+0.7*random.NormFloat64()))
	age := random.IntN(80)
	price := 40_000 + 2100*area + 6000*rooms - 450*float64(age) + premiums[district] + 18_000*random.NormFloat64()
	viewings := drawPoisson(random, math.Exp(1.6+premiums[district]/100_000-float64(age)/100))
	sold := drawLabel(random, -(1.5 - 0.45*float64(viewings) + (area-90)/60))
	ageCell := fmt.Sprint(age)
	if random.IntN(40) == 0 {
		ageCell = ""
	}
	return fmt.Sprintf("%d,%.0f,%.0f,%s,%s,%d,%s,%.0f", id, area, rooms, ageCell, districts[district], viewings, sold, 100*math.Round(price/100))
}

// examplePolicy has Poisson claim counts and gamma claim sizes, so its cost has a Tweedie distribution.
func examplePolicy(random *rand.Rand, id int) string {
	regions, regionFactors := []string{"city", "rural", "town"}, []float64{1, 0.6, 0.8}
	vehicles, vehicleFactors := []string{"compact", "sports", "van"}, []float64{1, 1.8, 1.2}
	region, vehicle, age := random.IntN(len(regions)), random.IntN(len(vehicles)), 18+random.IntN(62)
	years := min(1, float64(1+random.IntN(30))/20)
	ageFactor := 1 + 2*math.Exp(-float64(age-18)/8)
	claims, cost := drawPoisson(random, 0.15*years*ageFactor*regionFactors[region]*vehicleFactors[vehicle]), 0.0
	for range claims {
		cost += 1 + 1000*(random.ExpFloat64()+random.ExpFloat64())
	}
	return fmt.Sprintf("P%06d,%.2f,%d,%s,%s,%d,%.0f", id, years, age, regions[region], vehicles[vehicle], claims, cost)
}

// newWageGenerator gives the workers of a firm one union status and a common wage effect, so their errors are correlated.
func newWageGenerator(random *rand.Rand) func(id int) string {
	const workersPerFirm = 20
	var firmEffect float64
	var union string
	return func(id int) string {
		if (id-1)%workersPerFirm == 0 {
			firmEffect, union = 0.15*random.NormFloat64(), drawLabel(random, -0.5)
		}
		education, age, gender := 9+random.IntN(10), 20+random.IntN(45), []string{"female", "male"}[random.IntN(2)]
		logWage := 1.6 + 0.08*float64(education) - 0.0005*float64((age-50)*(age-50)) + firmEffect + 0.25*random.NormFloat64()
		logWage += map[[2]string]float64{{"male", "no"}: 0.15, {"female", "yes"}: 0.2, {"male", "yes"}: 0.25}[[2]string{gender, union}]
		return fmt.Sprintf("%d,F%03d,%d,%d,%s,%s,%.2f", id, 1+(id-1)/workersPerFirm, education, age, gender, union, math.Exp(logWage))
	}
}

func exampleCustomer(random *rand.Rand, id int) string {
	contracts, contractEffects := []string{"monthly", "one-year", "two-year"}, []float64{0, -1, -2}
	contract, months, fee, calls := random.IntN(len(contracts)), 1+random.IntN(72), 20+80*random.Float64(), drawPoisson(random, 1.5)
	churn := drawLabel(random, -1.5+contractEffects[contract]-0.035*float64(months)+0.02*fee+0.45*float64(calls))
	return fmt.Sprintf("%07d,%d,%s,%.2f,%d,%s", 1000+id, months, contracts[contract], fee, calls, churn)
}
