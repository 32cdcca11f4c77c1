; R0 = sqrt R0, by Newton's method on the reciprocal root. R2 is preserved.
                LDF     R0, R1
                RETSLE
                PUSH    R2
                PUSHF   R2
                PUSH    R0
                PUSHF   R0
; x = 2^(-e/2) in R1, and v/2 in R0
                MPYF    2.0, R0
                PUSHF   R0
                POP     R1
                ASH     -25, R1
                NEGI    R1
                ASH     24, R1
                PUSH    R1
                POPF    R1
                MPYF    0.25, R0
; x = x (1.5 - x x v/2), five times
                MPYF3   R1, R1, R2
                MPYF    R0, R2
                SUBRF   1.5, R2
                MPYF    R2, R1
                RND     R1
                MPYF3   R1, R1, R2
                MPYF    R0, R2
                SUBRF   1.5, R2
                MPYF    R2, R1
                RND     R1
                MPYF3   R1, R1, R2
                MPYF    R0, R2
                SUBRF   1.5, R2
                MPYF    R2, R1
                RND     R1
                MPYF3   R1, R1, R2
                MPYF    R0, R2
                SUBRF   1.5, R2
                MPYF    R2, R1
                RND     R1
                MPYF3   R1, R1, R2
                MPYF    R0, R2
                SUBRF   1.5, R2
                MPYF    R2, R1
                RND     R1
                POPF    R0
                POP     R0
                MPYF    R1, R0
                POPF    R2
                POP     R2
                RETS
