//! The app's own functions, which tell the limiter about a request.

use std::any::TypeId;
use std::pin::Pin;
use std::sync::Arc;

use actix_web::{HttpRequest, Result};

use crate::Quota;

pub(crate) type Running<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;
type Function<T> = dyn for<'a> Fn(&'a HttpRequest) -> Running<'a, T> + Send + Sync;

pub struct Hook<T> {
    function: Arc<Function<T>>,
    /// Each function has a type of its own, so this tells whether two declarations name the same one.
    pub(crate) identity: TypeId,
}

impl<T> Hook<T> {
    pub(crate) fn new<F>(hook: F) -> Self
    where
        F: AsyncFn(&HttpRequest) -> Result<T> + Send + Sync + 'static,
    {
        let hook = Arc::new(hook);
        Self::of::<F>(move |request| {
            let hook = Arc::clone(&hook);
            Box::pin(async move { hook(request).await })
        })
    }

    pub(crate) fn of<F: 'static>(
        function: impl for<'a> Fn(&'a HttpRequest) -> Running<'a, T> + Send + Sync + 'static,
    ) -> Self {
        Self { function: Arc::new(function), identity: TypeId::of::<F>() }
    }

    pub(crate) fn run<'a>(&self, request: &'a HttpRequest) -> Running<'a, T> {
        (self.function)(request)
    }
}

impl<T> Clone for Hook<T> {
    fn clone(&self) -> Self {
        Self { function: Arc::clone(&self.function), identity: self.identity }
    }
}

#[derive(Clone, Default)]
pub struct Hooks {
    pub key_with: Option<Hook<Option<String>>>,
    pub quota_with: Option<Hook<Option<Quota>>>,
    pub cost_with: Option<Hook<u64>>,
    pub skip_if: Option<Hook<bool>>,
}
