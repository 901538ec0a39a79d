package main

var rowStepKernels = []kernel{{name: "rowStep", body: func(m *machine) {
	scalars := m.members("s", "RowScalars")
	get := func(name string) vec { return m.splatWide(scalars(name)) }
	slope, curvature, penalised, trust := get("Slope"), get("Curvature"), get("Penalised"), get("Trust")
	weights, stiffnesses, ridges, entries, reaches := m.int("w"), m.int("stiffness"), m.int("ridge"), m.int("u"), m.int("reach")
	forEachSpan(m, m.arg("n"), 1, func(s span) {
		w, u, reach := s.read(weights), s.read(entries), s.read(reaches)
		pull := m.fma(m.mul(m.mul(penalised, s.read(ridges)), u), w, slope)
		s.write(weights, m.opInto(w, opSubMul, reach, pull))
		share := m.atMost(m.mul(m.mul(trust, u), reach), m.number(1))
		s.write(stiffnesses, m.addMul(s.read(stiffnesses), m.mul(m.mul(curvature, u), u), share))
	})
}}}
