//! The set of HTTP statuses in a rule's `count`.

/// The statuses that stay charged. A request that ends in any other is refunded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Statuses([u128; 5]);

impl Statuses {
    /// The set to add to. A rule may not use it as it is.
    pub const NONE: Self = Self([0; 5]);

    const WHOLE_CLASS: u128 = (1 << 100) - 1;

    /// Adds a status such as `"401"`, or a class such as `"4xx"`.
    pub const fn with(mut self, status: &str) -> Result<Self, &'static str> {
        match *status.as_bytes().trim_ascii() {
            [class @ b'1'..=b'5', b'x' | b'X', b'x' | b'X'] => self.0[(class - b'1') as usize] = Self::WHOLE_CLASS,
            [class @ b'1'..=b'5', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
                self.0[(class - b'1') as usize] |= 1 << ((tens - b'0') * 10 + (ones - b'0'));
            }
            _ => return Err("expected a status from 100 to 599, or a class such as \"4xx\""),
        }
        Ok(self)
    }

    /// Whether a response with this status stays charged.
    pub fn contains(&self, status: u16) -> bool {
        let class = usize::from(status / 100).checked_sub(1).and_then(|class| self.0.get(class));
        class.is_some_and(|class| class >> (status % 100) & 1 == 1)
    }

    pub(crate) const fn is_empty(&self) -> bool {
        matches!(self.0, [0, 0, 0, 0, 0])
    }

    /// The members, as the config would spell them.
    pub fn to_list(&self) -> Vec<String> {
        let spell = |(class, members): (u16, u128)| match members {
            Self::WHOLE_CLASS => vec![format!("{class}xx")],
            _ => (class * 100..class * 100 + 100).filter(|s| self.contains(*s)).map(|s| s.to_string()).collect(),
        };
        (1..).zip(self.0).flat_map(spell).collect()
    }
}

impl serde::Serialize for Statuses {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_list().serialize(serializer)
    }
}
