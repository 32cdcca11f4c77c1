// With 1 to 6 in f2 to f7 and empty pipelines, twelve instructions leave 6, 21 and 46 in f8 to f10.
first:  pfmul.ss  f2,f3,f0
        pfmul.ss  f4,f5,f0
        pfmul.ss  f6,f7,f0
        m12apm.ss f3,f3,f0
        m12apm.ss f4,f4,f0
        m12apm.ss f5,f5,f0
        m12apm.ss f0,f0,f0
        m12apm.ss f0,f0,f0
        m12apm.ss f0,f0,f0
        pfadd.ss  f0,f0,f8
        pfadd.ss  f0,f0,f9
        pfadd.ss  f0,f0,f10
        bri       r1
        nop
