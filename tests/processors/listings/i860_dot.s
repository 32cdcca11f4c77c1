// f8 = the dot product of the first 8 (r18 + 1) floats of a and b, in dual-instruction mode.
// It is worked out r19 times: after the first, both vectors are in the cache.
        adds      -1,r0,r31
again:  orh       h%a,r0,r16
        or        l%a,r16,r16
        adds      b-a,r16,r17
        mov       r18,r20
        fld.q     0(r16),f8
        fld.q     0(r17),f12
        pfmul.ss  f0,f0,f0
        pfmul.ss  f0,f0,f0
        pfmul.ss  f0,f0,f0
        pfadd.ss  f0,f0,f0
        pfadd.ss  f0,f0,f0
        .align    8
        d.pfadd.ss f0,f0,f0
        nop
        d.fnop
          bla     r31,r20,eight
        d.fnop
          nop
eight:  d.m12apm.ss f8,f12,f0
          fld.q   16(r16)++,f16
        d.m12apm.ss f9,f13,f0
          fld.q   16(r17)++,f20
        d.m12apm.ss f10,f14,f0
          nop
        d.m12apm.ss f11,f15,f0
          nop
        d.m12apm.ss f16,f20,f0
          fld.q   16(r16)++,f8
        d.m12apm.ss f17,f21,f0
          fld.q   16(r17)++,f12
        d.m12apm.ss f18,f22,f0
          bla     r31,r20,eight
        d.m12apm.ss f19,f23,f0
          nop
        m12apm.ss f0,f0,f0
          nop
        m12apm.ss f0,f0,f0
          adds    -1,r19,r19
        m12apm.ss f0,f0,f0
        pfadd.ss  f0,f0,f8
        pfadd.ss  f0,f0,f9
        pfadd.ss  f0,f0,f10
        fadd.ss   f8,f9,f8
        fadd.ss   f8,f10,f8
        btne      r0,r19,again
        bri       r1
        nop

        .data
a:      .space    2080
b:      .space    2080
