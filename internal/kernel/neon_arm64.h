// NEON has no masked moves, so these move the first count lanes one by one.
// They leave p as it was and use R26.

#define LANE(count, least, skip, move) CMP $least, count; BLT skip(PC); move

#define LOAD_FIRST_S4(p, count, v) \
	VMOVI $0, v.B16; MOVD p, R26; \
	LANE(count, 1, 11, GET_S(v, 0)); LANE(count, 2, 8, GET_S(v, 1)); \
	LANE(count, 3, 5, GET_S(v, 2)); LANE(count, 4, 2, GET_S(v, 3))

#define LOAD_FIRST_D2(p, count, v) \
	VMOVI $0, v.B16; MOVD p, R26; \
	LANE(count, 1, 5, GET_D(v, 0)); LANE(count, 2, 2, GET_D(v, 1))

#define STORE_FIRST_S4(p, count, v) \
	MOVD p, R26; \
	LANE(count, 1, 11, PUT_S(v, 0)); LANE(count, 2, 8, PUT_S(v, 1)); \
	LANE(count, 3, 5, PUT_S(v, 2)); LANE(count, 4, 2, PUT_S(v, 3))

#define STORE_FIRST_D2(p, count, v) \
	MOVD p, R26; \
	LANE(count, 1, 5, PUT_D(v, 0)); LANE(count, 2, 2, PUT_D(v, 1))

#define GET_S(v, lane) VLD1.P 4(R26), v.S[lane]
#define GET_D(v, lane) VLD1.P 8(R26), v.D[lane]
#define PUT_S(v, lane) VST1.P v.S[lane], 4(R26)
#define PUT_D(v, lane) VST1.P v.D[lane], 8(R26)
